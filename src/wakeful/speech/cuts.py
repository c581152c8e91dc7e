"""From a source to its windows: all that is done before the recogniser, and beside it."""

import math
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wakeful.audio.source import SAMPLE_RATE, AudioSource, open_audio
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.cutter import ChannelCutter
from wakeful.speech.ordering import InOrder
from wakeful.speech.pauses import Shortened
from wakeful.speech.reader import ReadingJob
from wakeful.speech.request import SpeechRequest
from wakeful.speech.windows import Window

if TYPE_CHECKING:
    from wakeful.speech.diarization import ClipDiarizer

# A job waits for the GIL some dozens of times, however long it is. But the first are short, so
# that the first windows come early.
_MIN_JOB_SECONDS, _MAX_JOB_SECONDS = 16, 64
_MAX_JOB_SHARE = 1 / 8  # of what has been read, and of how far the reading may be ahead


class Cut(NamedTuple):
    """A window that has been cut, or with None just the news that the cutting has got this far."""

    window: Window | Shortened | None
    channel: int
    settled_until: float  # no later window starts before this
    duration: float  # of the audio, as far as it has been read
    expected: float | None  # of all of it
    speaker_turns: Sequence[SpeakerTurn] = ()  # of all of it, in the last cut


def cutting_jobs(
    source: AudioSource,
    request: SpeechRequest,
    scratch: Scratch,
    warn: Callable[[str], None],
    max_seconds: float,
) -> Generator[ReadingJob[list[Cut]], None, None]:
    """If the audio fails, the error is raised after the jobs for all that came before it."""
    options, clips = request.options, request.options.clips
    channels: list[ChannelCutter] = []
    blocks: list[Floats] = []
    samples, duration, begun = 0, 0.0, 0.0
    expected, failure = None, None
    diarizer = request.speakers.diarizer(scratch) if request.speakers else None

    def job(is_last: bool) -> ReadingJob[list[Cut]]:
        sound = blocks or [np.zeros((len(channels), 0), np.float32)]
        return ReadingJob(
            duration - begun,
            partial(_cuts, request, channels, diarizer, sound, is_last, duration, expected),
        )

    try:
        with open_audio(
            source, track=options.track, split_channels=options.split_channels, warn=warn
        ) as audio:
            expected, make_cutter = audio.expected_seconds, partial(request.cutter, scratch)
            channels = [ChannelCutter(clips, make_cutter) for _ in range(audio.channels)]
            for block in audio.blocks():
                samples += block.shape[1]
                duration = samples / SAMPLE_RATE
                if max(duration, expected or 0) > max_seconds:
                    raise AudioError(f"the audio is longer than {max_seconds / 3600:g} hours")
                blocks.append(block)
                if duration > clips[-1][1] and expected:
                    duration = max(duration, expected)
                    break
                wanted = _job_seconds(begun, request.reach.ahead_seconds) / len(channels)
                if audio.may_stall or duration - begun >= wanted:
                    yield job(is_last=False)
                    blocks, begun = [], duration
        if clips[-1][0] >= duration > 0:
            warn(f"a clip starts after the audio's end, at {duration:.1f} s")
    except AudioError as error:
        failure = error
    yield job(is_last=True)
    if diarizer:  # in a job of its own, so that the last window does not wait for it
        yield ReadingJob(0, partial(_turns, diarizer, duration, expected))
    if failure:
        raise failure


def _job_seconds(read_seconds: float, ahead_seconds: float) -> float:
    share = _MAX_JOB_SHARE * min(read_seconds, ahead_seconds)
    return min(max(share, _MIN_JOB_SECONDS), _MAX_JOB_SECONDS)


def _turns(
    diarizer: "ClipDiarizer", duration: float, expected: float | None, in_order: InOrder
) -> list[Cut]:
    with in_order(diarizer, "hearing"):
        return [Cut(None, 0, math.inf, duration, expected, diarizer.finish())]


def _cuts(
    request: SpeechRequest,
    channels: list[ChannelCutter],
    diarizer: "ClipDiarizer | None",
    blocks: list[Floats],
    is_last: bool,
    duration: float,
    expected: float | None,
    in_order: InOrder,
) -> list[Cut]:
    sound = np.concatenate(blocks, axis=1) if len(blocks) > 1 else blocks[0]
    cut = [c.add(own, is_last, in_order) for c, own in zip(channels, sound, strict=True)]
    if diarizer:
        with in_order(diarizer, "hearing"):
            diarizer.add(sound.ravel())  # of one channel, or of none if it could not be opened
    settled_until = min((each.settled_until for each in cut), default=math.inf)
    found = [(window, at) for at, each in enumerate(cut) for window in each.windows]
    found.sort(key=lambda item: item[0].start)
    following = [*(window.start for window, _ in found[1:]), math.inf]
    return [
        Cut(request.prepared(window), channel, min(start, settled_until), duration, expected)
        for (window, channel), start in zip(found, following, strict=False)
    ] or [Cut(None, 0, settled_until, duration, expected)]
