"""From a source to its windows: all that is done before the recogniser, and beside it."""

import math
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import NamedTuple

from wakeful.audio.source import SAMPLE_RATE, AudioSource, open_audio
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.speech.cutter import ChannelCutter
from wakeful.speech.pauses import Shortened
from wakeful.speech.request import SpeechRequest
from wakeful.speech.windows import Window


class Cut(NamedTuple):
    """A window that has been cut, or with None just the news that the cutting has got this far."""

    window: Window | Shortened | None
    channel: int
    settled_until: float  # no later window starts before this
    duration: float  # of the audio, as far as it has been read
    expected: float | None  # of all of it


def cuts_of(
    source: AudioSource,
    request: SpeechRequest,
    scratch: Scratch,
    warn: Callable[[str], None],
    max_seconds: float,
) -> Generator[Cut, None, None]:
    """If the audio fails, the error is raised after the windows of all that came before it."""
    options, clips = request.options, request.options.clips
    channels: list[ChannelCutter] = []
    samples, duration = 0, 0.0
    expected, failure = None, None

    def in_order(by_channel: list[list[Window]], settled_until: float) -> Iterator[Cut]:
        found = [(window, at) for at, windows in enumerate(by_channel) for window in windows]
        found.sort(key=lambda item: item[0].start)
        for index, (window, channel) in enumerate(found, 1):
            following = found[index][0].start if index < len(found) else math.inf
            yield Cut(window, channel, min(following, settled_until), duration, expected)
        if not found:
            yield Cut(None, 0, settled_until, duration, expected)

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
                found = [list(c.add(sound)) for c, sound in zip(channels, block, strict=True)]
                yield from in_order(found, min(channel.settled_until for channel in channels))
                if duration > clips[-1][1] and expected:
                    duration = max(duration, expected)
                    break
        if clips[-1][0] >= duration > 0:
            warn(f"a clip starts after the audio's end, at {duration:.1f} s")
    except AudioError as error:
        failure = error
    yield from in_order([list(channel.finish()) for channel in channels], math.inf)
    if failure:
        raise failure
