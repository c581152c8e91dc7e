"""Whether `listen --speak` hears itself, and how soon a person silences it. All simulated.

The room is `benchmarks.room`, and time moves on only when all computing is done, so the figures
do not depend on the machine. The loudspeaker's code, the canceller, the voice, the recogniser and
the turn-taking are the real ones. The answers are a fixed list.
"""

import argparse
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock

import numpy as np

from benchmarks import corpus
from benchmarks.audio import read_pcm16
from benchmarks.paced import PacedSession
from benchmarks.room import AUDIBLE, Acoustics, Line, Room
from benchmarks.scoring import score
from wakeful.api.loader import Loader
from wakeful.assistant import aloud, answer, conversation
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.events import AnswerStarted, Interrupted
from wakeful.audio import pace, playback
from wakeful.audio.pcm import Pcm
from wakeful.loading import Placement
from wakeful.speech.live.events import Final, SpeechStarted
from wakeful.speech.live.phrases import TurnRules
from wakeful.text.reply import Reply

ANSWERS = [
    "The capital of France is Paris. It lies on the Seine, "
    "and about two million people live there.",
    "Yes, I can do that. Would you like me to set a timer for ten minutes, or for a little longer?",
    "The sky is blue because the air scatters blue light more than red. "
    "At sunset the path is long.",
    "Sure! First boil the water, then add the pasta and some salt. Stir it from time to time.",
    "I am sorry, I did not catch that. Could you please say it again, a little more slowly?",
    "Tomorrow will be mostly cloudy, with a high of eighteen degrees. "
    "Take an umbrella, just in case.",
    "Seven times eight is fifty six. Is there anything else that you would like to know today?",
]
PERSON_DB = -26  # of full scale, at the microphone
_LEVELS_DB = -30, -20, -10, 0
_DELAYS_SECONDS = 0.01, 0.04, 0.08, 0.15, 0.25
_MAX_TURN_SECONDS = 60  # should it go on answering itself
_LONG_PAUSE_SECONDS = 12  # in which the loudspeaker's stream ends, and so its delay changes


@dataclass
class Outcome:
    room: Room
    events: list[tuple[float, object]] = field(default_factory=list)  # by the room's clock
    pauses: list[float] = field(default_factory=list)  # of an answer, for a sound like a voice

    def line_at(self, seconds: float) -> int | None:
        """The line that the person was saying, or had only just said."""
        lines = enumerate(self.room.log.lines)
        return next((at for at, (start, end) in lines if start <= seconds <= end + 0.4), None)

    def of(self, kind: type) -> list:
        return [(seconds, event) for seconds, event in self.events if isinstance(event, kind)]

    @property
    def stray_turns(self) -> set[int]:
        return {e.turn for seconds, e in self.of(SpeechStarted) if self.line_at(seconds) is None}

    @property
    def self_answers(self) -> int:
        return sum(event.turn in self.stray_turns for _, event in self.of(AnswerStarted))

    @property
    def self_interruptions(self) -> int:
        return sum(self.line_at(seconds) is None for seconds, _ in self.of(Interrupted))

    def transcript(self, line: int) -> str:
        turns = {e.turn for seconds, e in self.of(SpeechStarted) if self.line_at(seconds) == line}
        return " ".join(event.text for _, event in self.of(Final) if event.turn in turns)

    def seconds_to_silence(self, line: int) -> float:
        """From the line's first sound to the last of the answer that it interrupted."""
        stops = [at for at, _ in self.of(Interrupted) if self.line_at(at) == line]
        if not stops:
            return np.inf
        start, rate = self.room.log.lines[line][0], self.room.rate
        played = self.room.log.played[round(start * rate) : round((stops[0] + 0.2) * rate)]
        return int(np.flatnonzero(np.abs(played) > AUDIBLE).max(initial=0)) / rate

    @property
    def self_pauses(self) -> int:
        return sum(self.line_at(seconds) is None for seconds in self.pauses)


def spoken_line(samples: np.ndarray) -> np.ndarray:
    """At the person's level, from the first 10 ms within 25 dB of the loudest to the last."""
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    above_rumble = np.abs(np.fft.rfft(frames * np.hanning(160))[:, 2:]) ** 2
    power = above_rumble.sum(axis=1)
    first, last = np.flatnonzero(power > power.max() / 10**2.5)[[0, -1]]
    line = frames[first : last + 1].ravel()
    return (line * 10 ** (PERSON_DB / 20) / line.std()).astype(np.float32)


def simulate(
    speech, voice, acoustics: Acoustics, lines: Sequence[Line], answers=ANSWERS
) -> Outcome:
    room = Room(acoustics, lines)
    room.patience_seconds = 5
    outcome = Outcome(room)

    def chat(messages, *_):
        parts = [answers[(acoustics.seed + len(messages) // 2) % len(answers)]]
        return Reply(parts)

    def emit(event) -> None:
        outcome.events.append((room.seconds, event))

    def note_pause(loudspeaker, pause, seconds: float) -> None:
        if loudspeaker.queued_seconds:
            outcome.pauses.append(room.seconds)
        pause(seconds)

    with ExitStack() as stack:
        clock = SimpleNamespace(monotonic=lambda: 1000 + room.seconds)
        for module in (answer, conversation, pace, playback):
            stack.enter_context(mock.patch.object(module, "time", clock))
        model, settings = SimpleNamespace(chat=chat), AnswerSettings(voice=voice)
        with mock.patch.dict(sys.modules, sounddevice=room):
            loudspeaker = playback.Loudspeaker()
        loudspeaker.pause = partial(note_pause, loudspeaker, loudspeaker.pause)
        it = aloud.SpokenConversation(model, emit, settings, None, loudspeaker)
        rules = TurnRules(is_conversation=True, gives_early_words=False)
        session = PacedSession(speech, {"language": "en"}, rules, it.on_event)
        stack.callback(it.close)
        stack.callback(session.close)
        for samples in it.without_echo(_microphone(room)):
            session.feed(samples)
            it.conversation.wait()
    for _, error in outcome.of(Exception):
        raise error
    return outcome


def _microphone(room: Room) -> Iterator[np.ndarray]:
    blocks, pcm = [], Pcm("s16le", room.rate)
    settings = {"samplerate": room.rate, "channels": 1, "dtype": "int16"}
    settings |= {"blocksize": round(0.032 * room.rate), "callback": lambda d, *_: blocks.append(d)}
    limit = _MAX_TURN_SECONDS * (len(room.lines) + 1)
    with room.RawInputStream(**settings):
        while not room.is_over(2) and room.seconds < limit:
            room.tick()
            if blocks:
                yield pcm.convert(blocks.pop())


def _people() -> list[tuple[np.ndarray, str]]:
    short = [r for r in corpus.transcribed("english") if r.seconds < 5]
    return [(spoken_line(read_pcm16(r.path) / 32768), r.text) for r in short]


def _rooms(level: float | None, count: int) -> Iterator[Acoustics]:
    for seed in range(count):
        delay = _DELAYS_SECONDS[seed % len(_DELAYS_SECONDS)]
        reverberation, noise = (0.3, 0.5, 0.2)[seed % 3], (-65, -55)[seed % 2]
        yield Acoustics(level, delay, reverberation, noise_db=noise, seed=seed)


def _left_alone(speech, voice, level, turns: int, people) -> str:
    """Each room is new to the canceller, and has five turns."""
    outcomes = []
    for acoustics in _rooms(level, turns // 5):
        waits = 1.5, 1.5, 1.5, _LONG_PAUSE_SECONDS, 1.5
        lines = [Line(next(people)[0], "end", wait) for wait in waits]
        outcomes.append(simulate(speech, voice, acoustics, lines))
    return (
        f"{sum(len(o.room.log.lines) for o in outcomes)} turns, "
        f"{sum(len(o.of(AnswerStarted)) for o in outcomes)} answers: "
        f"{sum(o.self_answers for o in outcomes)} to itself, "
        f"{sum(o.self_interruptions for o in outcomes)} interrupted by itself, "
        f"{sum(o.self_pauses for o in outcomes)} pauses for itself, "
        f"{sum(len(o.stray_turns) for o in outcomes)} turns that nobody began"
    )


def _talked_over(speech, voice, level, turns: int, people) -> str:
    """In each room, a question and five interruptions, of which one is of its first answer."""
    delays, pairs, random = [], [], np.random.default_rng(0)
    for acoustics in _rooms(level, turns // 5):
        said = [next(people) for _ in range(6)]
        lines = [Line(samples, "start", random.uniform(1, 3.5)) for samples, _ in said]
        outcome = simulate(speech, voice, acoustics, lines)
        delays += [outcome.seconds_to_silence(line) for line in range(1, 6)]
        pairs += [(said[line][1], outcome.transcript(line)) for line in range(1, 6)]
    median, most = 1000 * np.quantile(delays, [0.5, 0.9], method="higher")
    quick = np.count_nonzero(np.array(delays) <= 0.3)
    return (
        f"silent after {median:.0f} ms (median), {most:.0f} (90%), "
        f"{1000 * max(delays):.0f} (worst); {quick} of {len(delays)} within 300 ms; {_words(pairs)}"
    )


def _undisturbed(speech, voice, turns: int, people) -> str:
    """The same lines, said when it is silent."""
    pairs = []
    for acoustics in _rooms(None, turns // 5):
        said = [next(people) for _ in range(6)][1:]
        outcome = simulate(speech, voice, acoustics, [Line(s) for s, _ in said], ["Yes."])
        pairs += [(text, outcome.transcript(line)) for line, (_, text) in enumerate(said)]
    return _words(pairs)


def _words(pairs: list[tuple[str, str]]) -> str:
    def first(text: str) -> list[str]:
        return re.findall(r"[a-z]+", text.lower())[:1]

    right = sum(first(said) == first(heard) for said, heard in pairs)
    errors = score(*(" ".join(texts) for texts in zip(*pairs, strict=True)), "en")
    return f"first word right in {right} of {len(pairs)}, {errors.percent:.1f}% WER"


def remembering(voice):
    return SimpleNamespace(rate=voice.rate, speak=cache(lambda *a: list(voice.speak(*a))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--turns", type=int, default=50, help="at each level")
    parser.add_argument("--levels", type=float, nargs="+", default=_LEVELS_DB, help="of the echo")
    parser.add_argument("--only", choices=["echo", "interruption", "undisturbed"])
    parser.add_argument("--no-canceller", action="store_true")
    flags = parser.parse_args()
    if flags.no_canceller:
        sys.modules["livekit"] = None
    speech = Loader().speech(flags.model, Placement(threads=flags.threads))
    voice, people = remembering(Loader().voice(None, Placement(threads=flags.threads))), _people()
    print(f"Simulated. The person is at {PERSON_DB} dBFS, in {len(people)} recordings.")
    for name, measure in (("echo", _left_alone), ("interruption", _talked_over)):
        for level in flags.levels if flags.only in (None, name) else ():
            result = measure(speech, voice, level, flags.turns, itertools.cycle(people))
            print(f"{name}, {level:+.0f} dB: {result}", flush=True)
    if flags.only in (None, "undisturbed"):
        print(f"undisturbed: {_undisturbed(speech, voice, flags.turns, itertools.cycle(people))}")


if __name__ == "__main__":
    main()
