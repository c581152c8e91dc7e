"""The events of the daemon's own routes, as JSON."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from wakeful.speech.events import Notice, Progress
from wakeful.speech.transcript import Segment, Transcript, Word
from wakeful.text.chat_model import Summary

OPENAI_SPEECH_ALIAS = "whisper-1"  # a daemon takes it to mean whichever speech model it holds


def _finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {n: 0.0 if isinstance(v, float) and not math.isfinite(v) else v for n, v in fields}


def encode(event: Segment | Progress | Notice | Transcript | Summary) -> dict[str, Any]:
    """An event as JSON. A transcript goes without its segments, which have gone before it."""
    fields = asdict(event, dict_factory=_finite)
    fields.pop("segments", None)
    return {"type": type(event).__name__.lower(), **fields}


def decode(events: Iterable[dict[str, Any]]) -> Iterator[Segment | Progress | Notice | Transcript]:
    """One recording's events, from their JSON."""
    segments: list[Segment] = []
    for fields in events:
        kind = fields.pop("type")
        if kind == "segment":
            fields["words"] = tuple(Word(**word) for word in fields["words"])
            fields["tokens"] = tuple(fields["tokens"])
            segments.append(Segment(**fields))
            yield segments[-1]
        elif kind == "transcript":
            fields["untranscribed"] = tuple(map(tuple, fields["untranscribed"]))
            fields["warnings"] = tuple(fields["warnings"])
            yield Transcript(tuple(segments), **fields)
        else:
            yield Progress(**fields) if kind == "progress" else Notice(**fields)
