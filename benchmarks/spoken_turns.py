"""Plays sound to a conversation's live session in sound time, however busy the machine is."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import av
import numpy as np

from benchmarks.audio import SAMPLE_RATE, read_samples, write_flac
from benchmarks.paced import PacedSession
from benchmarks.workspace import build_once, work_folder
from wakeful.api.loader import Loader
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.speech.live.events import Final, LiveEvent, SpeechStarted, SpeechStopped
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.vad import FRAME, FrameLabel, VoiceDetector, runs

VOICES = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
_LEAD_SECONDS, _TAIL_SECONDS = 0.5, 3
_SHORT_PAUSE_FRAMES = 12  # these cannot end a turn, so they are fed whole, which spares a pass


@dataclass(frozen=True)
class Turn:
    text: str
    start: float
    end: float  # when the end was detected


def padded(samples: Floats) -> Floats:
    return np.pad(samples, (int(_LEAD_SECONDS * SAMPLE_RATE), _TAIL_SECONDS * SAMPLE_RATE))


def live_events(
    model: LocalSpeechModel, samples: Floats, language: str, rules: TurnRules
) -> list[LiveEvent]:
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    labels = VoiceDetector(model.vad, Scratch()).labels(frames, rules.threshold)
    pauses = runs(labels != FrameLabel.VOICE)
    edges = [at * FRAME for start, end in pauses for at in range(start + _SHORT_PAUSE_FRAMES, end)]
    events: list[LiveEvent] = []
    session = PacedSession(
        model, {"language": language}, replace(rules, gives_early_words=False), events.append
    )
    for block in np.split(samples, edges):
        session.feed(block)
    session.end_turn()
    session.catch_up(wholly=True)
    return events


def turns(
    model: LocalSpeechModel, samples: Floats, language: str = "en", wake_phrase: str | None = None
) -> list[Turn]:
    """The turns that have words, with silence put around the sound and times counted without it."""
    rules = TurnRules(is_conversation=True, wake_phrase=wake_phrase)
    events = live_events(model, padded(samples), language, rules)
    starts, ends = (
        {event.turn: event.seconds - _LEAD_SECONDS for event in events if isinstance(event, kind)}
        for kind in (SpeechStarted, SpeechStopped)
    )
    finished = [event for event in events if isinstance(event, Final) and event.text]
    return [Turn(event.text, starts[event.turn], ends[event.turn]) for event in finished]


_voice = cache(lambda name: Loader().voice(name, Placement(threads=1)))


def spoken(text: str, voice: str) -> Floats:
    """A voice never says a thing twice in the same way, so the first reading is kept."""

    def synthesise(path: Path) -> None:
        samples = np.concatenate(list(_voice(voice).speak(text)))
        frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="flt", layout="mono")
        frame.sample_rate = _voice(voice).rate
        resampler = av.AudioResampler(format="s16", layout="mono", rate=SAMPLE_RATE)
        frames = resampler.resample(frame) + resampler.resample(None)
        write_flac(path, np.concatenate([part.to_ndarray()[0] for part in frames]))

    name = hashlib.sha256(text.encode()).hexdigest()[:16]
    return read_samples(build_once(work_folder() / "spoken" / voice / f"{name}.flac", synthesise))
