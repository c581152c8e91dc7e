"""A Realtime session's settings, in OpenAI's current shape and in its beta one."""

from dataclasses import dataclass, field, replace
from typing import Any

from wakeful.arguments import number
from wakeful.client.wire import OPENAI_SPEECH_ALIAS
from wakeful.server.parsing import check_field_size
from wakeful.server.refusals import invalid, member, one_of
from wakeful.speech.live.phrases import TurnRules

ENCODINGS = {"audio/pcm": "s16le", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_TRANSCRIPTION = "model", "language", "languages", "prompt", "keywords", "delay"
_OWN_TRANSCRIPTION = "wake_phrase", "vocabulary"  # which `wakeful listen` sends
# OpenAI detects no turns for these, so clients leave out turn_detection and commit by themselves.
_MANUAL_MODELS = "gpt-realtime-whisper", "gpt-live-transcribe"
_DELAYS = "minimal", "low", "medium", "high", "xhigh"
_DETECTION = {
    "threshold": (0.5, 0, 1),
    "prefix_padding_ms": (300, 0, 5000),
    "silence_duration_ms": (500, 0, 10_000),
}
_PATIENCE = {"low": 2, "medium": 1, "auto": 1, "high": 0.5}  # times the usual silence, by eagerness


def _detection(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("type", "server_vad") != "server_vad":
        raise invalid("turn_detection", "turn_detection must be server_vad or null")
    found = {"type": "server_vad"}
    for name, (default, *bounds) in _DETECTION.items():
        value = default if given.get(name) is None else given[name]
        found[name] = number(name, value, float if name == "threshold" else int, *bounds)
    return found


def _dialogue_detection(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("idle_timeout_ms") is not None:
        raise invalid("idle_timeout_ms", "idle_timeout_ms is not supported")
    if given.get("type") == "semantic_vad":
        eagerness = one_of(given, "eagerness", _PATIENCE) or "auto"
        found: dict[str, Any] = {"type": "semantic_vad", "eagerness": eagerness}
    elif given.get("type", "server_vad") == "server_vad":
        found = _detection(given)
    else:
        raise invalid("turn_detection", "turn_detection must be server_vad, semantic_vad or null")
    for name in ("create_response", "interrupt_response"):
        found[name] = given.get(name) is None or member(given, name, bool)
    return found


def format_type(format: dict[str, Any]) -> str:
    """The type of a client's audio format, which must be one of `ENCODINGS`."""
    if (kind := member(format, "type", str) or "audio/pcm") not in ENCODINGS:
        raise invalid("format", f"the format must be one of {', '.join(ENCODINGS)}")
    return str(kind)


def described_format(kind: str, rate: int) -> dict[str, Any]:
    return {"type": kind} | ({"rate": rate} if kind == "audio/pcm" else {})


@dataclass(frozen=True)
class RealtimeSettings:
    is_beta: bool = False
    is_dialogue: bool = False  # whether its type is `realtime`
    shows_pauses: bool = False  # for a client that holds a conversation of its own
    format: str = "audio/pcm"
    rate: int = 24_000
    transcription: dict[str, Any] = field(default_factory=lambda: {"model": OPENAI_SPEECH_ALIAS})
    detection: dict[str, Any] | None = field(default_factory=lambda: _detection({}))
    is_detection_given: bool = False  # by the client; until then it follows the model's name
    is_silence_given: bool = False

    def updated(self, session: dict[str, Any], is_beta: bool) -> "RealtimeSettings":
        """Apply a client's update. What it leaves out stays as it is."""
        kinds = ("transcription",) if is_beta else ("transcription", "realtime")
        if session.get("type") not in (None, *kinds):
            raise invalid("session.type", f"the session's type must be {' or '.join(kinds)}")
        was_dialogue = self.is_dialogue and not is_beta
        is_dialogue = session["type"] == "realtime" if session.get("type") else was_dialogue
        parse_detection = _dialogue_detection if is_dialogue else _detection
        given = {"transcription": session.get("input_audio_transcription")}
        given |= {name: value for name, value in session.items() if name == "turn_detection"}
        if name := member(session, "input_audio_format", str):
            given["format"] = {"type": _BETA_FORMATS.get(name, name)}
        given |= member(member(session, "audio", dict), "input", dict)
        asked = member(given, "transcription", dict)
        known = {n: asked[n] for n in (*_TRANSCRIPTION, *_OWN_TRANSCRIPTION) if n in asked}
        for name, value in known.items():
            check_field_size(name, value)
        one_of(asked, "delay", _DELAYS)
        if not all(isinstance(keyword, str) for keyword in member(asked, "keywords", list)):
            raise invalid("keywords", "keywords must be a list of texts")
        new = replace(self, transcription=self.transcription | known, is_dialogue=is_dialogue)
        if format := member(given, "format", dict):
            kind = format_type(format)
            if (rate := format.get("rate")) is None:
                rate = 24_000 if kind == "audio/pcm" else 8000
            elif kind != "audio/pcm" and rate != 8000:
                raise invalid("format", f"{kind} is taken only at 8000 Hz")
            new = replace(new, format=kind, rate=rate)
        if "turn_detection" in given:
            is_manual = given["turn_detection"] is None
            asked = member(given, "turn_detection", dict)
            found = None if is_manual else parse_detection(asked)
            new = replace(new, detection=found, is_detection_given=True)
            new = replace(new, is_silence_given=asked.get("silence_duration_ms") is not None)
        elif not new.is_detection_given:
            is_manual = not is_dialogue and new.model.startswith(_MANUAL_MODELS)
            new = replace(new, detection=None if is_manual else parse_detection({}))
        elif new.detection and is_dialogue != self.is_dialogue:
            new = replace(new, detection=parse_detection(new.detection | {"type": "server_vad"}))
        return replace(new, is_beta=is_beta)

    @property
    def encoding(self) -> str:
        return ENCODINGS[self.format]

    @property
    def model(self) -> str:
        return str(member(self.transcription, "model", str) or OPENAI_SPEECH_ALIAS)

    def options(self, takes_prompt: bool) -> dict[str, Any]:
        """Keywords lead the prompt, or else are the vocabulary of a model that takes no prompt."""
        given = self.transcription
        keywords = member(given, "keywords", list)
        found = {"language": member(given, "language", str) or None}
        found["languages"] = given.get("languages")
        terms = member(given, "vocabulary", list)
        if not takes_prompt:
            terms, keywords = terms + keywords, []
        prompt = f"{', '.join(keywords)} {member(given, 'prompt', str)}".strip()
        return found | {"vocabulary": terms, "initial_prompt": prompt or None}

    @property
    def rules(self) -> TurnRules:
        if not (found := self.detection):
            return TurnRules(is_manual=True)
        if found["type"] == "semantic_vad":
            silence = TurnRules.silence_seconds * _PATIENCE[found["eagerness"]]
            return TurnRules(silence_seconds=silence, is_conversation=True)
        return TurnRules(
            threshold=max(found["threshold"], 0.01),
            padding_seconds=found["prefix_padding_ms"] / 1000,
            silence_seconds=found["silence_duration_ms"] / 1000,
            is_conversation=self.is_dialogue or self.shows_pauses,
            is_silence_fixed=self.is_dialogue and self.is_silence_given,
            wake_phrase=member(self.transcription, "wake_phrase", str) or None,
        )

    def described(self) -> dict[str, Any]:
        if self.is_beta:
            return {
                "input_audio_format": next(b for b, n in _BETA_FORMATS.items() if n == self.format),
                "input_audio_transcription": self.transcription,
                "turn_detection": self.detection,
            }
        format = described_format(self.format, self.rate)
        given = {"format": format, "transcription": self.transcription, "noise_reduction": None}
        given["turn_detection"] = self.detection
        return {
            "type": "realtime" if self.is_dialogue else "transcription",
            "audio": {"input": given},
        }
