"""Each command's arguments and flags. A class's docstring is its command's help."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from wakeful import defaults
from wakeful.cli.flags import group
from wakeful.declarations import Declared, option, same_as
from wakeful.errors import OptionError
from wakeful.loading import Placement
from wakeful.recognizers.options import declared_options
from wakeful.server.settings import DaemonSettings
from wakeful.speech.known_speakers import KnownSpeaker, check_speaker_names, read_known_speakers
from wakeful.speech.options import Options
from wakeful.speech.output.style import SubtitleStyle
from wakeful.text.options import ChatOptions

_MAX_SCHEMA_BYTES = 1 << 20
_NOT_CHAT_FLAGS = (
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "template_variables",
    "drop_old_turns",
)
_REQUIRED = ...  # as Typer spells it


def _read_terms(name: str) -> list[str]:
    from wakeful.speech.term_lists import read_terms

    return read_terms(Path(name))


def _read_known_speakers(pairs: list[str]) -> list[KnownSpeaker]:
    references = list(map(_name_and_file, pairs))
    check_speaker_names([name for name, _ in references])
    return read_known_speakers(dict(references))


def _name_and_file(pair: str) -> tuple[str, str]:
    """Either may hold an equals sign. A shell does not expand a tilde in this place."""
    signs = (at for at, sign in enumerate(pair) if sign == "=" and 0 < at < len(pair) - 1)
    ways = [(pair[:at], os.path.expanduser(pair[at + 1 :])) for at in signs]  # noqa: PTH111
    if not ways:
        raise OptionError(f"--known-speaker takes NAME=FILE, such as Ann=ann.wav, not {pair!r}")
    return next((way for way in ways if os.path.exists(way[1])), ways[0])  # noqa: PTH110


def _read_schema(name: str) -> object:
    from wakeful.text.schemas import checked_schema
    from wakeful.text_files import read_text

    try:
        schema = json.loads(read_text(Path(name), name, _MAX_SCHEMA_BYTES))
    except json.JSONDecodeError as error:
        raise OptionError(f"{name} is not valid JSON: {error}") from error
    except RecursionError as error:
        raise OptionError(f"{name} is nested too deeply") from error
    return checked_schema(schema, name)


@dataclass(frozen=True, kw_only=True)
class ModelCommand(Declared):
    """A command whose model is in its own process, or in a daemon."""

    model_dir: Path | None = option(None, "Where downloaded models are kept.")
    server: str | None = option(
        None, "Use a running daemon: a URL, a port or a socket's path.", metavar="[ADDRESS]"
    )

    def check_server(self, placement: Placement, **more: object) -> None:
        """With `--server`, refuse the flags that were the daemon's to choose."""
        given = placement.to_json() | more | {"model_dir": self.model_dir}
        for name, value in given.items():
            if self.server is not None and value is not None:
                raise OptionError(
                    f"{_flag(name)} cannot be used with --server, whose models are already loaded"
                )


@dataclass(frozen=True, kw_only=True)
class TranscribeCommand(ModelCommand):
    """Transcribe recordings."""

    inputs: tuple[str, ...] = option(
        _REQUIRED,
        "Audio or video; - is standard input.",
        metavar="FILE_OR_FOLDER...",
        is_argument=True,
        is_repeated=True,
    )
    model: str | None = option(
        None, "auto (the default), parakeet, base, turbo..., a Hugging Face id or a folder."
    )
    output_format: str | None = option(
        None,
        "txt (the default), md, srt, vtt, tsv, json, rttm or all.",
        flags=["--output-format", "-f"],
    )
    output_dir: str | None = option(
        None,
        "Write files in this folder, or write one file, such as talk.srt.",
        flags=["--output-dir", "-o"],
        metavar="FOLDER_OR_FILE",
    )
    skip_existing: bool = option(
        False, "Write only the transcripts that are missing.", flags=["--skip-existing"]
    )
    verbose: bool | None = option(
        None, "Print segments with their times, or show no progress at all."
    )
    style: SubtitleStyle = group(SubtitleStyle)
    options: Options = group(Options, vocabulary=_read_terms, known_speakers=_read_known_speakers)
    term: tuple[str, ...] = option((), "One more name or term; may be repeated.", is_repeated=True)
    temperature: float = option(0.0, "The first temperature to try.")
    temperature_increment_on_fallback: float = option(0.2, "0 turns fallback off.")
    placement: Placement = group(Placement)
    batch_size: int | None = option(None, "Windows decoded together; on the CPU, to the same text.")
    draft_model: str | None = option(None, "A smaller speech model that proposes tokens.")
    speaker_model: str | None = same_as(DaemonSettings, "speaker_model")
    trace: Path | None = option(None, "Write a timeline of the devices, for Perfetto.")
    ray: str | None = option(
        None, "Spread the files over a Ray cluster; local starts one here.", metavar="ADDRESS"
    )
    fp16: bool = option(
        False, "For openai-whisper's scripts. It is a GPU's default, and a CPU has none."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_server(
            self.placement,
            batch_size=self.batch_size,
            draft_model=self.draft_model,
            speaker_model=self.speaker_model,
        )


@dataclass(frozen=True, kw_only=True)
class ChatCommand(ModelCommand):
    """Answer a prompt or piped text, or hold a conversation."""

    prompt: str | None = option(
        None, "Piped text is added after it. With neither, a conversation starts.", is_argument=True
    )
    model: str | None = option(
        None,
        "A Llama, Qwen or LFM2: a Hugging Face id, or a folder.",
        shown_default=defaults.LANGUAGE_MODEL,
    )
    system: str | None = option(None, "The system prompt.")
    options: ChatOptions = group(
        ChatOptions, lambda each: each.name not in _NOT_CHAT_FLAGS, json_schema=_read_schema
    )
    draft_model: str | None = option(None, "A smaller model that proposes tokens.")
    context_length: int | None = option(None, "In tokens. By default the model's own, up to 8,192.")
    stats: bool = option(
        False, "Show the time to the first token, and both rates.", flags=["--stats"]
    )
    placement: Placement = group(Placement)
    trace: Path | None = same_as(TranscribeCommand, "trace")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_server(
            self.placement, context_length=self.context_length, draft_model=self.draft_model
        )


@dataclass(frozen=True, kw_only=True)
class ListenCommand(ModelCommand):
    """Caption a microphone or a pipe, and answer it if asked."""

    source: str | None = option(
        None, "Standard input, which is also used if it is piped.", metavar="[-]", is_argument=True
    )
    model: str | None = same_as(TranscribeCommand, "model")
    options: Options = group(Options, lambda each: each.is_live, vocabulary=_read_terms)
    once: bool = option(False, "Print one utterance and exit, for dictation.", flags=["--once"])
    microphone: str | None = option(None, "The microphone's number, or a part of its name.")
    rate: int | None = option(None, "The sample rate of raw 16-bit mono input; by default, 16000.")
    silence: float = option(0.5, "The seconds of silence that end an utterance.", low=0.1, high=10)
    answer: bool = option(False, "Hand each utterance to a language model.", flags=["--answer"])
    speak: bool = option(False, "Say the answers aloud. Speech interrupts them.", flags=["--speak"])
    voice: str | None = option(
        None, "The voice that speaks the answers.", shown_default=defaults.VOICE
    )
    wake_phrase: str | None = option(None, "Answer only what begins with this.")
    llm: str | None = option(None, "The model that answers.", shown_default=defaults.LANGUAGE_MODEL)
    system: str | None = option(None, "The system prompt of the model that answers.")
    max_tokens: int = same_as(ChatOptions, "max_tokens", default=200)
    as_json: bool = option(False, "Write an event a line, for programs.", flags=["--json"])
    placement: Placement = group(Placement)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_server(self.placement)
        for name in ("wake_phrase", "llm", "system"):
            if getattr(self, name) is not None and not self.answer:
                raise OptionError(f"{_flag(name)} needs --answer")
        if self.speak and not self.answer:
            raise OptionError("--speak needs --answer")
        if self.voice is not None and not self.speak:
            raise OptionError("--voice needs --speak")
        if self.once and (self.speak or self.wake_phrase is not None):
            raise OptionError("--once cannot be used with --speak or --wake-phrase")
        if self.source not in (None, "-"):
            raise OptionError(
                "listen reads a microphone or standard input; for a file, use transcribe"
            )


@dataclass(frozen=True, kw_only=True)
class SayCommand(ModelCommand):
    """Read text aloud."""

    text: str | None = option(
        None, "Without it, piped text is read. Markdown is left out.", is_argument=True
    )
    voice: str | None = option(
        None,
        "A name from the hub's piper-voices, an .onnx file, or a language model that speaks.",
        shown_default=defaults.VOICE,
    )
    output: Path | None = option(
        None,
        "Write a .wav, .flac, .mp3, .opus or .m4a, and play nothing.",
        flags=["--output", "-o"],
    )
    speed: float = option(1.0, "From 0.25 to 4.", low=defaults.MIN_SPEED, high=defaults.MAX_SPEED)
    threads: int | None = same_as(Placement, "threads")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_server(Placement(threads=self.threads))


@dataclass(frozen=True, kw_only=True)
class ServeCommand(Declared):
    """Keep the models loaded. It serves OpenAI's clients, Home Assistant and a browser."""

    settings: DaemonSettings = group(
        DaemonSettings, vocabulary=_read_terms, model=lambda name: None if name == "none" else name
    )


@dataclass(frozen=True, kw_only=True)
class ReportCommand(Declared):
    """A command that prints a table."""

    as_json: bool = option(False, "Print JSON in place of a table.", flags=["--json"])


@dataclass(frozen=True, kw_only=True)
class BenchCommand(ReportCommand):
    """Time each stage on this machine, beside its limit."""

    recording: Path | None = option(
        None,
        "What to transcribe, by default synthetic speech; or a speech model's name.",
        is_argument=True,
    )
    model: str = option("base", "A speech model or a language model.")
    language: str | None = same_as(Options, "language")
    beam_size: int | None = option(**vars(declared_options()["beam_size"]))
    precision: str | None = same_as(Placement, "precision")
    threads: int | None = same_as(Placement, "threads")
    batch_size: int | None = same_as(TranscribeCommand, "batch_size")


@dataclass(frozen=True, kw_only=True)
class DevicesCommand(ReportCommand):
    """Test each device, and say what to do about a missing one."""

    report: bool = option(
        False, "Print all that a bug report about an NPU needs.", flags=["--report"]
    )
    compile: bool = option(
        False, "Compile every xdna design. It needs the toolchain, and no NPU.", flags=["--compile"]
    )
    check: Path | None = option(
        None,
        "Compile, test and time every design on AMD's NPU, and write a report to this file.",
        metavar="FILE",
    )


@dataclass(frozen=True, kw_only=True)
class PlanCommand(ReportCommand):
    """Show where every op would run, why, and the modelled time."""

    model: str = option(_REQUIRED, "A speech model or a language model.", is_argument=True)
    placement: Placement = group(Placement)
    chip: str | None = option(
        None, "Model xdna as npu1 or npu2, whatever this machine has. Without one, npu2."
    )


@dataclass(frozen=True, kw_only=True)
class CalibrateCommand(Declared):
    """Find a language model's static scales for an NPU. Its first use there does this by itself."""

    model: str = option(defaults.LANGUAGE_MODEL, "A language model.", is_argument=True)
    text: Path | None = option(
        None, "A file of text like your prompts; by default, a built-in one."
    )
    budget: float = option(
        defaults.PRUNING_BUDGET,
        "The KL divergence that dropping shadow products may add.",
        low=0,
        high=100,
    )
    threads: int | None = same_as(Placement, "threads")


@dataclass(frozen=True, kw_only=True)
class ModelsCommand(ReportCommand):
    """List the models that can be had and those that are here, or remove some."""

    remove: tuple[str, ...] = option(
        (), "Delete a model's download and cache; may be repeated.", is_repeated=True
    )
    clear_cache: bool = option(
        False, "Delete packed weights, compiled graphs and calibrations.", flags=["--clear-cache"]
    )
    available: bool = option(
        False, "List only what can be had, also as JSON.", flags=["--available"]
    )
    model_dir: Path | None = same_as(ModelCommand, "model_dir")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


# `wakeful NAME` calls `run` in the module cli/NAME.py with the command.
COMMANDS: dict[str, type[Declared]] = {
    "transcribe": TranscribeCommand,
    "chat": ChatCommand,
    "listen": ListenCommand,
    "say": SayCommand,
    "serve": ServeCommand,
    "bench": BenchCommand,
    "devices": DevicesCommand,
    "plan": PlanCommand,
    "calibrate": CalibrateCommand,
    "models": ModelsCommand,
}
