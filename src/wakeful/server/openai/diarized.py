"""OpenAI's `diarized_json`: the known speakers of its request, and the segments of its answer."""

import base64
import re
from collections.abc import Iterator
from itertools import count, product
from string import ascii_uppercase
from typing import Any

from wakeful.server.forms import Form
from wakeful.server.refusals import invalid
from wakeful.speech.known_speakers import KnownSpeaker, check_speaker_names
from wakeful.speech.options import Options
from wakeful.speech.results import Segment

NAMES, REFERENCES = "known_speaker_names", "known_speaker_references"
_DATA_URL_START = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)


def known_speakers_of(form: Form) -> tuple[KnownSpeaker, ...]:
    """Takes the references out of the form, since they may be large."""
    names, references = form.texts(NAMES), form.take(REFERENCES)
    if len(names) != len(references):
        raise invalid(
            REFERENCES if names else NAMES,
            f"{NAMES} has {len(names)} items and {REFERENCES} has {len(references)}; "
            "each name needs one recording",
        )
    check_speaker_names(names)
    return tuple(map(KnownSpeaker, names, map(_file_in, references)))


def _file_in(url: str) -> bytes:
    if not (start := _DATA_URL_START.match(url)):
        raise invalid(REFERENCES, "a reference must be a data URL, as data:audio/wav;base64,...")
    try:
        return base64.b64decode(
            url[start.end() :].replace("\r", "").replace("\n", ""), validate=True
        )
    except ValueError:
        raise invalid(REFERENCES, "a reference's data is not base64") from None


class DiarizedSegments:
    """Numbers one recording's segments. As in OpenAI's answers, strangers are A, B and so on."""

    def __init__(self, options: Options) -> None:
        names = {known.name for known in options.known_speakers}
        self._labels: dict[str | None, str] = {None: "unknown"} | {name: name for name in names}
        self._letters = (letters for letters in _letters() if letters not in names)
        self._numbers = count()

    def fields(self, segment: Segment) -> dict[str, Any]:
        if segment.speaker not in self._labels:
            self._labels[segment.speaker] = next(self._letters)
        return {
            "type": "transcript.text.segment",
            "id": f"seg_{next(self._numbers)}",
            "start": segment.start,
            "end": segment.end,
            "text": segment.text.strip(),
            "speaker": self._labels[segment.speaker],
        }


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))
