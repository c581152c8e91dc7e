"""The events of the daemon's own routes, as JSON."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from wakeful.speech.events import Notice, Progress
from wakeful.speech.transcript import Segment, Transcript, Word


@dataclass
class Summary:
    """What is known of a reply when it has ended. `Reply` describes the fields."""

    finish_reason: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    generated_tokens: int = 0
    first_token_seconds: float | None = None
    prefill_rate: float | None = None
    decode_rate: float | None = None
    devices: list[str] = field(default_factory=list)
    model: str = ""  # the one that answered


def _finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {n: 0.0 if isinstance(v, float) and not math.isfinite(v) else v for n, v in fields}


def encode(event: Segment | Progress | Notice | Transcript | Summary) -> dict[str, Any]:
    """A transcript goes without its segments, which have gone before it."""
    fields = asdict(event, dict_factory=_finite)
    fields.pop("segments", None)
    return {"type": type(event).__name__.lower(), **fields}


def decode(
    fields: dict[str, Any], segments: list[Segment]
) -> Segment | Progress | Notice | Transcript:
    kind = fields.pop("type")
    if kind == "segment":
        fields["words"] = tuple(Word(**word) for word in fields["words"])
        fields["tokens"] = tuple(fields["tokens"])
        return Segment(**fields)
    if kind == "transcript":
        fields["untranscribed"] = tuple(map(tuple, fields["untranscribed"]))
        fields["warnings"] = tuple(fields["warnings"])
        return Transcript(tuple(segments), **fields)
    return Progress(**fields) if kind == "progress" else Notice(**fields)
