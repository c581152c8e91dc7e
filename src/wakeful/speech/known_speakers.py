"""The people whom a transcription is to name, each with a recording of their voice."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from wakeful.errors import AudioError, OptionError
from wakeful.speech.output.plain_text import one_line

if TYPE_CHECKING:  # it needs NumPy, which a daemon's clients do without
    from wakeful.audio.source import AudioSource

MAX_SPEAKERS = 100
MAX_KNOWN_SPEAKERS = 32
MAX_NAME_CHARACTERS = 100
MAX_REFERENCE_SECONDS = 60
MAX_REFERENCES_BYTES = 32 << 20  # of all the files together


@dataclass(frozen=True, eq=False, repr=False)
class KnownSpeaker:
    """JSON cannot make one, so a daemon's client cannot have it open a path."""

    name: str
    reference: "AudioSource"  # a file's bytes, which can go to another machine, or samples


def read_known_speakers(references: object) -> list[KnownSpeaker]:
    """From a mapping of names to audio. Files are read now, so that each is read only once."""
    if references is None or (isinstance(references, tuple) and not references):
        return []
    if not isinstance(references, Mapping):
        raise OptionError("known_speakers must map names to recordings, as in {'Ann': 'ann.wav'}")
    check_speaker_names(list(references))
    known: list[KnownSpeaker] = []
    for name, reference in references.items():
        known.append(KnownSpeaker(name, _contents(name, reference)))
        check_known_speakers(known)
    return known


def check_known_speakers(known: Sequence[object]) -> None:
    if len(people := [each for each in known if isinstance(each, KnownSpeaker)]) < len(known):
        raise OptionError(
            "known_speakers cannot be given as JSON; "
            "send the fields known_speaker_names[] and known_speaker_references[]"
        )
    check_speaker_names([each.name for each in people])
    files = (each.reference for each in people if isinstance(each.reference, bytes))
    if sum(map(len, files)) > MAX_REFERENCES_BYTES:
        raise OptionError(
            f"the known speakers' recordings may take {MAX_REFERENCES_BYTES >> 20} MiB in all; "
            "ten seconds of each voice is enough"
        )


def check_speaker_names(names: Sequence[object]) -> None:
    if len(names) > MAX_KNOWN_SPEAKERS:
        raise OptionError(f"there may be at most {MAX_KNOWN_SPEAKERS} known speakers")
    written = set()
    for name in names:
        if not isinstance(name, str) or len(name) > MAX_NAME_CHARACTERS or not one_line(name):
            raise OptionError(
                f"a speaker's name must be 1 to {MAX_NAME_CHARACTERS} characters of text, "
                f"not {name!r:.40}"
            )
        if one_line(name) in written:
            raise OptionError(f"two known speakers are named {name!r}")
        written.add(one_line(name))


def _contents(name: str, reference: Any) -> Any:
    try:
        if isinstance(reference, str | os.PathLike):
            with Path(reference).open("rb") as file:
                return _read(file)
        if hasattr(reference, "read"):
            return _read(reference)
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AudioError(f"cannot read {reference}, the voice of {name!r}: {cause}") from error
    return bytes(reference) if isinstance(reference, bytearray | memoryview) else reference


def _read(file: BinaryIO) -> bytes:
    """To its end, or to just past the limit. An unbuffered file gives a little at a time."""
    data = bytearray()
    while part := file.read(MAX_REFERENCES_BYTES + 1 - len(data)):
        data += part
    return bytes(data)
