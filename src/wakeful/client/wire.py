"""The events of the daemon's own routes, as JSON."""

import base64
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, replace
from typing import Any, cast

from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.events import Notice, Progress, RecordingEvent, Unlabelled
from wakeful.speech.known_speakers import KnownSpeaker
from wakeful.speech.output.plain_text import encodable
from wakeful.speech.results import Segment, Untranscribed, Word
from wakeful.speech.transcript import Transcript
from wakeful.text.parts import CallPiece, Reasoning, ReplyPart
from wakeful.text.reply import Summary

OPENAI_VOICE_ALIAS = "tts-1"
OPENAI_SPEECH_ALIAS = "whisper-1"  # a daemon takes it to mean whichever speech model it holds


def suffix_of(name: str) -> str:
    """A file name's extension, which is all that identifies some headerless formats."""
    found = re.search(r"\.[A-Za-z0-9]{1,8}\Z", name)
    return found[0] if found else ""


def upload_name(name: str) -> str:
    """What the daemon's errors call an uploaded file."""
    return f"<stream>{suffix_of(name)}"


def known_speaker_fields(known: Sequence[KnownSpeaker]) -> dict[str, list[str]]:
    """OpenAI's two fields of a form. Each reference is a file's bytes, and goes as a data URL."""
    files = (base64.b64encode(cast(bytes, each.reference)).decode() for each in known)
    return {
        "known_speaker_names[]": [encodable(each.name) for each in known],
        "known_speaker_references[]": [f"data:application/octet-stream;base64,{f}" for f in files],
    }


def _as_json(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Numbers are finite, and speakers are left out where there are none."""
    return {
        name: 0.0 if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in fields
        if value or name not in ("speaker", "speaker_turns")
    }


def encode(event: RecordingEvent | Summary) -> dict[str, Any]:
    """An event as JSON. A transcript goes without its segments, which have gone before it."""
    if isinstance(event, Unlabelled):
        return encode(event.segment) | {"type": "unlabelled"}
    if isinstance(event, Transcript):
        event = replace(event, segments=())  # copying them all would take seconds
    fields = asdict(event, dict_factory=_as_json)
    fields.pop("segments", None)
    if isinstance(event, Transcript):
        fields["untranscribed"] = [list(astuple(span)) for span in event.untranscribed]
    return {"type": type(event).__name__.lower(), **fields}


def decode(events: Iterable[dict[str, Any]]) -> Iterator[RecordingEvent]:
    """One recording's events, from their JSON."""
    segments: list[Segment] = []
    for fields in events:
        kind = fields.pop("type")
        if kind == "segment":
            segments.append(_segment(fields))
            yield segments[-1]
        elif kind == "unlabelled":
            yield Unlabelled(_segment(fields))
        elif kind == "transcript":
            fields["untranscribed"] = tuple(Untranscribed(*row) for row in fields["untranscribed"])
            fields["warnings"] = tuple(fields["warnings"])
            turns = fields.get("speaker_turns", ())
            fields["speaker_turns"] = tuple(SpeakerTurn(**turn) for turn in turns)
            yield Transcript(tuple(segments), **fields)
        else:
            yield Progress(**fields) if kind == "progress" else Notice(**fields)


def _segment(fields: dict[str, Any]) -> Segment:
    fields["words"] = tuple(Word(**word) for word in fields["words"])
    fields["tokens"] = tuple(fields["tokens"])
    return Segment(**fields)


def encode_part(part: str | Reasoning | CallPiece) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "reasoning" if isinstance(part, Reasoning) else "call", **part._asdict()}


def decode_part(fields: dict[str, Any]) -> ReplyPart:
    kind = fields.pop("type")
    if kind == "text":
        return str(fields["text"])
    return Reasoning(**fields) if kind == "reasoning" else CallPiece(**fields)
