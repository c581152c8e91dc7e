"""A Realtime session's settings, in OpenAI's current shape and in its beta one."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs, to_builtins

from wakeful.assistant.answer import AnswerSettings
from wakeful.client.wire import OPENAI_SPEECH_ALIAS
from wakeful.recognizers.options import parse_options
from wakeful.server.openai.chat import Function
from wakeful.server.parsing import check_field_size
from wakeful.server.refusals import invalid
from wakeful.server.validation import JsonObject, refuse_unsupported, validated, with_fields
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options
from wakeful.text.options import ChatOptions
from wakeful.text.tools import checked_choice
from wakeful.voice.protocol import Synthesizer

_ENCODINGS = {"audio/pcm": "s16le", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
# OpenAI detects no turns for these, so clients leave out turn_detection and commit by themselves.
_MANUAL_MODELS = "gpt-realtime-whisper", "gpt-live-transcribe"
_SILENCE_MS = 500
_SILENCE_FACTORS = {"low": 2, "medium": 1, "auto": 1, "high": 0.5}  # by eagerness
_SUPPORTED_VALUES = {"prompt": (), "input": (), "include": ([],), "conversation": ("auto",)}


class RealtimeFormat(Struct, frozen=True):
    type: Annotated[Literal["audio/pcm", "audio/pcmu", "audio/pcma"], Meta(title="format")] = (
        "audio/pcm"
    )
    rate: Any = None  # `Pcm` checks it

    @property
    def encoding(self) -> str:
        return _ENCODINGS[self.type]

    @property
    def default_rate(self) -> int:
        return 24_000 if self.type == "audio/pcm" else 8000

    @property
    def sample_rate(self) -> Any:
        return self.default_rate if self.rate is None else self.rate

    def to_json(self) -> JsonObject:
        rate = {"rate": self.sample_rate} if self.type == "audio/pcm" else {}
        return {"type": self.type} | rate


class InputTranscription(Struct, frozen=True, omit_defaults=True):
    model: str = ""
    language: str = ""
    languages: Any = None  # the recogniser checks it
    prompt: str = ""
    keywords: list[str] = []
    delay: Literal["minimal", "low", "medium", "high", "xhigh"] | None = None
    # These two are not OpenAI's. `wakeful listen` sends them.
    wake_phrase: str = ""
    vocabulary: list[Any] = []

    def __post_init__(self) -> None:
        for name, value in structs.asdict(self).items():
            check_field_size(name, value)

    def options(self, takes_prompt: bool) -> Options:
        """Keywords lead the prompt, or else are the vocabulary of a model that takes no prompt."""
        in_prompt, in_vocabulary = (self.keywords, []) if takes_prompt else ([], self.keywords)
        given = {
            "language": self.language or None,
            "languages": self.languages,
            "vocabulary": self.vocabulary + in_vocabulary,
            "initial_prompt": f"{', '.join(in_prompt)} {self.prompt}".strip() or None,
        }
        return parse_options(given)


class TurnDetection(Struct, frozen=True):
    type: Annotated[Literal["server_vad", "semantic_vad"], Meta(title="turn_detection")] = (
        "server_vad"
    )
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    prefix_padding_ms: Annotated[int, Meta(ge=0, le=5000)] = 300
    silence_duration_ms: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    # Only a session of the type `realtime` uses the rest.
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"
    create_response: bool = True
    interrupt_response: bool = True

    @property
    def silence_ms(self) -> int:
        return _SILENCE_MS if self.silence_duration_ms is None else self.silence_duration_ms

    def to_json(self, is_dialogue: bool) -> JsonObject:
        """Only the fields that are in use."""
        names = ["threshold", "prefix_padding_ms", "silence_duration_ms"]
        if self.type == "semantic_vad":
            names = ["eagerness"]
        if is_dialogue:
            names += ["create_response", "interrupt_response"]
        fields = structs.asdict(self) | {"silence_duration_ms": self.silence_ms}
        return {name: fields[name] for name in ("type", *names)}


class _AudioFields(Struct, frozen=True):
    input: JsonObject = {}
    output: JsonObject = {}


class _SessionFields(Struct):
    type: Annotated[Literal["transcription", "realtime"] | None, Meta(title="session.type")] = None
    audio: _AudioFields = _AudioFields()
    input_audio_format: str = ""  # of the beta shape


class _InputFields(Struct):
    format: RealtimeFormat | None = None
    transcription: JsonObject = {}
    turn_detection: JsonObject | None = None


@dataclass(frozen=True)
class SessionSettings:
    """How a session's audio is decoded, cut into turns and transcribed."""

    is_beta: bool = False
    is_dialogue: bool = False  # whether its type is `realtime`
    shows_pauses: bool = False  # for a client that holds a conversation of its own
    format: RealtimeFormat = field(default_factory=RealtimeFormat)
    transcription: InputTranscription = field(default_factory=InputTranscription)
    detection: TurnDetection | None = field(default_factory=TurnDetection)
    is_detection_given: bool = False  # by the client; until then it follows the model's name

    def updated(self, session: JsonObject, is_beta: bool) -> "SessionSettings":
        """Apply a client's update. What it leaves out stays as it is."""
        outer = validated(session, _SessionFields)
        if is_beta and outer.type == "realtime":
            raise invalid("session.type", "the session's type must be transcription")
        is_dialogue = outer.type == "realtime" if outer.type else self.is_dialogue and not is_beta
        # The beta shape has the fields of `audio.input` at its top level.
        given = {"transcription": session.get("input_audio_transcription")}
        given |= {name: value for name, value in session.items() if name == "turn_detection"}
        if name := outer.input_audio_format:
            given["format"] = {"type": _BETA_FORMATS.get(name, name)}
        given |= outer.audio.input
        asked = validated(given, _InputFields)
        format = asked.format or self.format
        if format.type != "audio/pcm" and format.sample_rate != format.default_rate:
            raise invalid("format", f"{format.type} is taken only at {format.default_rate} Hz")
        merged = structs.asdict(self.transcription) | asked.transcription  # a null resets a field
        new = replace(self, is_beta=is_beta, is_dialogue=is_dialogue, format=format)
        new = replace(new, transcription=validated(merged, InputTranscription))
        if "turn_detection" in given:
            detection = _turn_detection(asked.turn_detection, is_dialogue)
            return replace(new, detection=detection, is_detection_given=True)
        if not self.is_detection_given:
            is_manual = not is_dialogue and new.model.startswith(_MANUAL_MODELS)
            return replace(new, detection=None if is_manual else TurnDetection())
        if self.detection and not is_dialogue:
            return replace(new, detection=structs.replace(self.detection, type="server_vad"))
        return new

    @property
    def model(self) -> str:
        return self.transcription.model or OPENAI_SPEECH_ALIAS

    @property
    def rules(self) -> TurnRules:
        if not (detection := self.detection):
            return TurnRules(is_manual=True)
        if detection.type == "semantic_vad":
            silence = TurnRules.silence_seconds * _SILENCE_FACTORS[detection.eagerness]
            return TurnRules(silence_seconds=silence, is_conversation=True)
        return TurnRules(
            threshold=max(detection.threshold, 0.01),
            padding_seconds=detection.prefix_padding_ms / 1000,
            silence_seconds=detection.silence_ms / 1000,
            is_conversation=self.is_dialogue or self.shows_pauses,
            is_silence_fixed=self.is_dialogue and detection.silence_duration_ms is not None,
            wake_phrase=self.transcription.wake_phrase or None,
        )

    def to_json(self) -> JsonObject:
        transcription = {"model": self.model} | to_builtins(self.transcription)
        detection = self.detection.to_json(self.is_dialogue) if self.detection else None
        if self.is_beta:
            beta_names = {kind: name for name, kind in _BETA_FORMATS.items()}
            return {
                "input_audio_format": beta_names[self.format.type],
                "input_audio_transcription": transcription,
                "turn_detection": detection,
            }
        fields = {"format": self.format.to_json(), "transcription": transcription}
        fields |= {"noise_reduction": None, "turn_detection": detection}
        kind = "realtime" if self.is_dialogue else "transcription"
        return {"type": kind, "audio": {"input": fields}}


def _turn_detection(given: JsonObject | None, is_dialogue: bool) -> TurnDetection | None:
    if given is None:
        return None
    if is_dialogue:
        refuse_unsupported(given, {"idle_timeout_ms": ()})
    elif given.get("type") not in (None, "server_vad"):
        raise invalid("turn_detection", "turn_detection must be server_vad or null")
    return validated(given, TurnDetection)


class _ReasoningFields(Struct, frozen=True):
    effort: str = ""


class _VoiceId(Struct, frozen=True):
    id: str


class _ResponseFields(Struct):
    """The fields that `ResponseSettings` holds in another shape, or not at all."""

    model: str = ""
    output_modalities: list[Literal["audio", "text"]] = []
    audio: _AudioFields = _AudioFields()
    reasoning: _ReasoningFields = _ReasoningFields()
    truncation: Literal["auto", "disabled"] | JsonObject = "auto"


class ResponseSettings(Struct, frozen=True):
    """How a conversation answers. The session sets these, and one response may override them."""

    model: str = ""  # only the session's counts
    modality: str = "text"  # or audio
    instructions: str = ""
    voice: str | _VoiceId = "alloy"
    speed: Annotated[float, Meta(ge=0.25, le=1.5)] = 1.0  # OpenAI's range
    format: RealtimeFormat = RealtimeFormat()
    max_output_tokens: Annotated[int, Meta(ge=1, le=1 << 20)] | Literal["inf"] = "inf"
    tools: list[JsonObject] = []
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    effort: str = "none"  # reasoning would be seconds of silence
    metadata: JsonObject | None = None

    def updated(self, given: JsonObject) -> "ResponseSettings":
        """Apply a session's fields, or a response's. What they leave out stays as it is."""
        refuse_unsupported(given, _SUPPORTED_VALUES)
        outer = validated(given, _ResponseFields)
        if outer.truncation == "disabled":
            message = "the oldest turns are always dropped when the context is full"
            raise invalid("truncation", message)
        flat = {name: outer.audio.output.get(name) for name in ("voice", "speed", "format")}
        flat["modality"] = min(outer.output_modalities, default=None)  # audio, if it has both
        flat |= {"model": outer.model or None, "effort": outer.reasoning.effort or None}
        new = with_fields(self, given | flat)
        for name in ("instructions", "metadata", "tools", "tool_choice"):
            check_field_size(name, getattr(new, name))
        if (format := new.format).sample_rate != format.default_rate:
            raise invalid("format", f"{format.type} is given only at {format.default_rate} Hz")
        ChatOptions(reasoning_effort=new.effort)  # checks it
        if given.get("tools") is not None or given.get("tool_choice") is not None:
            for tool in new.tools:
                if tool.get("type", "function") != "function":
                    raise invalid("tools", "only tools of the type function are supported")
                validated(tool, Function)
            checked_choice(new.tools, new.tool_choice, new.parallel_tool_calls)
        return new

    @property
    def voice_name(self) -> str:
        return self.voice if isinstance(self.voice, str) else self.voice.id

    def for_answer(self, voice: Synthesizer | None, is_end_to_end: bool) -> AnswerSettings:
        functions = ({n: v for n, v in tool.items() if n != "type"} for tool in self.tools)
        options = ChatOptions(
            max_tokens=None if self.max_output_tokens == "inf" else self.max_output_tokens,
            tools=[{"type": "function", "function": function} for function in functions],
            tool_choice=self.tool_choice,
            parallel_tool_calls=self.parallel_tool_calls,
            reasoning_effort=self.effort,
        )
        voice = voice if self.modality == "audio" else None
        return AnswerSettings(options, self.instructions, voice, self.speed, is_end_to_end)

    def to_json(self) -> JsonObject:
        """The fields that a session and a response share."""
        output = {"format": self.format.to_json(), "voice": self.voice_name}
        return {
            "output_modalities": [self.modality],
            "max_output_tokens": self.max_output_tokens,
            "audio": {"output": output},
        }
