"""`wakeful say`."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from wakeful.audio.encoding import SoundWriter, sound_file
from wakeful.audio.playback import Loudspeaker
from wakeful.cli.commands import SayCommand
from wakeful.cli.opening import ModelOpener
from wakeful.cli.piped_text import piped_text
from wakeful.errors import AudioError, OptionError
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.voice.clauses import sentences
from wakeful.voice.reading import check_text, spoken

_MAX_AHEAD_SECONDS = 20  # of sound that waits in memory to be played


def run(command: SayCommand) -> None:
    text = _text(command.text)
    # The file or the loudspeaker is opened first, so that its lack is known before a model loads.
    with sound_file(command.output) if command.output else _playing() as write:
        voice = ModelOpener(command, Placement(threads=command.threads)).voice(command.voice)
        write(spoken(voice, sentences(text), command.speed), voice.rate)


def _text(given: str | None) -> str:
    if given is None and sys.stdin.isatty():
        raise OptionError("there is nothing to say: give some text, or pipe it in")
    text = piped_text() if given is None or given == "-" else given
    check_text(text)
    return text


@contextmanager
def _playing() -> Iterator[SoundWriter]:
    try:
        loudspeaker = Loudspeaker()
    except AudioError as error:
        raise AudioError(f"{error}; or write a file with -o") from error
    with loudspeaker:
        yield partial(_play, loudspeaker)


def _play(loudspeaker: Loudspeaker, blocks: Iterable[Floats], rate: int) -> None:
    sound_ends = 0.0  # on the monotonic clock
    for block in blocks:
        loudspeaker.play(block, rate)
        now = time.monotonic()
        sound_ends = max(sound_ends, now) + len(block) / rate
        time.sleep(max(0, sound_ends - now - _MAX_AHEAD_SECONDS))
    loudspeaker.wait()
