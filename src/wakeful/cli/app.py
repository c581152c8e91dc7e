"""The commands and their flags."""

import os
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import wakeful
from wakeful import defaults
from wakeful.cli.console import reporting_failures
from wakeful.cli.interrupts import importing

Model = Annotated[
    str | None,
    Option(
        help="base (the default), parakeet, tiny, small, turbo..., a Hugging Face id or a folder."
    ),
]
Device = Annotated[str, Option(help="auto, cpu, or one that `wakeful devices` lists.")]
DecodeDevice = Annotated[
    str | None, Option(help="Where to decode; by default, where it is cheapest.")
]
Trace = Annotated[Path | None, Option(help="Write a timeline of the devices, for Perfetto.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of a table.")]
ModelDir = Annotated[Path | None, Option(help="Where downloaded models are kept.")]
Precision = Annotated[
    str | None,
    Option(help="int8 (the CPU's default), f16 (a GPU's), f32, bf16, bfp16, or for text int4."),
]
Threads = Annotated[int | None, Option(help="By default, the performance cores that may be used.")]
Language = Annotated[str | None, Option(help="A code or an English name. Detected by default.")]
Languages = Annotated[
    str | None, Option(help="Allow only these, such as en,de; detected per utterance.")
]
Vocabulary = Annotated[Path | None, Option(help="A file of names and jargon, one to a line.")]
VadThreshold = Annotated[float, Option(help="The probability at which speech starts.")]
BatchSize = Annotated[
    int | None, Option(help="Windows decoded together. It never changes the text.")
]
BeamSize = Annotated[int | None, Option(help="Search this many hypotheses. Greedy by default.")]
Server = Annotated[
    str | None,
    Option(metavar="[ADDRESS]", help="Use a running daemon: a URL, a port or a socket's path."),
]

app = typer.Typer(
    help="Fast speech recognition and small language models on your own machine.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich alone takes longer to import than the help may take
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)


def _run(command: str, flags: dict[str, Any]) -> Any:
    """Call `run` in the command's module. It is imported only now, since it may be heavy."""
    with reporting_failures():
        with importing():
            from wakeful.runtime.trace import tracing

            module = import_module(f"wakeful.cli.{command}")
        with tracing(flags.pop("trace", None)):
            return module.run(**flags)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"wakeful {wakeful.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


@app.command()
def transcribe(
    inputs: list[str] = Argument(
        metavar="FILE_OR_FOLDER...", help="Audio or video; - is standard input."
    ),
    model: Model = None,
    language: Language = None,
    languages: Languages = None,
    multilingual: bool = Option(False, "--multilingual", help="Detect any language per utterance."),
    task: str = Option("transcribe", help="transcribe, or translate into English."),
    output_format: str | None = Option(
        None, "--output-format", "-f", help="txt (the default), md, srt, vtt, tsv, json or all."
    ),
    output_dir: str | None = Option(
        None,
        "--output-dir",
        "-o",
        metavar="FOLDER_OR_FILE",
        help="Write files in this folder, or write one file, such as talk.srt.",
    ),
    skip_existing: bool = Option(
        False, "--skip-existing", help="Write only the transcripts that are missing."
    ),
    verbose: bool | None = Option(
        None, help="Print segments with their times, or show no progress at all."
    ),
    word_timestamps: bool = Option(False, help="Time each word."),
    subtitle_style: str = Option("plain", help="plain, or broadcast: cues by broadcasters' rules."),
    max_line_width: int | None = Option(None, help="Characters in a subtitle line."),
    max_line_count: int | None = Option(None, help="Lines in a subtitle."),
    max_words_per_line: int | None = Option(None, help="Words in a subtitle line."),
    highlight_words: bool = Option(False, help="Underline each word as it is spoken."),
    prepend_punctuations: str | None = Option(None, help="Marks that join the next word."),
    append_punctuations: str | None = Option(None, help="Marks that join the word before."),
    track: int | None = Option(None, help="Which audio track, counted from 0."),
    split_channels: bool = Option(False, "--split-channels", help="One speaker per channel."),
    clip_timestamps: str | None = Option(None, help="Only these seconds: start,end,start,..."),
    vad: bool = Option(True, help="Find speech with voice activity detection."),
    vad_threshold: VadThreshold = 0.5,
    initial_prompt: str | None = Option(None, help="Text that every window follows."),
    carry_initial_prompt: bool = Option(False, help="Keep the prompt ahead of previous text."),
    condition_on_previous_text: bool = Option(
        False, help="Give each window the text before it. Slower: windows run in turn."
    ),
    vocabulary: Vocabulary = None,
    term: list[str] | None = Option(None, help="One more name or term; may be repeated."),
    beam_size: BeamSize = None,
    patience: float | None = Option(None, help="Finish this many times the beam's size."),
    length_penalty: float | None = Option(None, help="From 0 to 1; by default, rank by mean."),
    best_of: int = Option(5, help="Samples drawn at each temperature above 0."),
    seed: int = Option(0, help="For sampling."),
    temperature: float = Option(0.0, help="The first temperature to try."),
    temperature_increment_on_fallback: float = Option(0.2, help="0 turns fallback off."),
    compression_ratio_threshold: str = Option(
        "2.4", metavar="FLOAT|None", help="Above it, text is too repetitive."
    ),
    logprob_threshold: str = Option(
        "-1", metavar="FLOAT|None", help="Below it, text is too unsure."
    ),
    no_speech_threshold: str = Option(
        "0.6", metavar="FLOAT|None", help="Above it, unsure text is silence."
    ),
    hallucination_silence_threshold: float | None = Option(
        None, help="Drop implausible segments between silences this many seconds long."
    ),
    suppress_tokens: str = Option("-1", help="Token ids to ban; -1 is the non-speech symbols."),
    suppress_blank: bool = Option(True, help="Ban a blank first token."),
    no_repeat_ngram_size: int = Option(0, help="Ban repeats of this many tokens."),
    without_timestamps: bool = Option(
        False, "--without-timestamps", help="One segment per window."
    ),
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    batch_size: BatchSize = None,
    merged_rows: bool | None = Option(
        None, help="Merge the encoder's rows that are alike; on where it has been validated."
    ),
    pooled_padding: bool | None = Option(
        None, help="Make a short window cost what its length costs. On for int8."
    ),
    draft_model: str | None = Option(None, help="A smaller speech model that proposes tokens."),
    model_dir: ModelDir = None,
    trace: Trace = None,
    server: Server = None,
    ray: str | None = Option(
        None, metavar="ADDRESS", help="Spread the files over a Ray cluster; local starts one here."
    ),
    fp16: bool = Option(
        False, help="For openai-whisper's scripts. It is a GPU's default, and a CPU has none."
    ),
) -> None:
    """Transcribe recordings."""
    raise typer.Exit(_run("transcribe", locals()))


@app.command()
def chat(
    prompt: str | None = Argument(
        None, help="Piped text is added after it. With neither, a conversation starts."
    ),
    model: str | None = Option(
        None,
        help="A Llama, Qwen or LFM2: a Hugging Face id, or a folder.",
        show_default=defaults.LANGUAGE_MODEL,
    ),
    system: str | None = Option(None, help="The system prompt."),
    max_tokens: int | None = Option(None, help="The longest answer."),
    temperature: float | None = Option(
        None, help="0 is greedy. Sampling defaults to the checkpoint's advice."
    ),
    top_k: int | None = Option(None, help="Draw from this many tokens; 0 is all."),
    top_p: float | None = Option(None, help="Draw from this much of the probability."),
    min_p: float | None = Option(
        None, help="Drop tokens under this share of the best one's probability."
    ),
    repetition_penalty: float | None = Option(
        None, help="Above 1, tokens already seen are less likely."
    ),
    seed: int | None = Option(None, help="Makes sampling repeatable."),
    stop: list[str] | None = Option(None, help="End the answer before this text; may be repeated."),
    json_schema: Path | None = Option(
        None, metavar="FILE", help="A JSON schema. The answer is JSON that fits it."
    ),
    reasoning_effort: str | None = Option(
        None, help="For a model that reasons first; none switches that off."
    ),
    prompt_lookup: bool = Option(
        False, "--prompt-lookup", help="Draft from the prompt. Quick when answers quote it."
    ),
    draft_model: str | None = Option(None, help="A smaller model that proposes tokens."),
    context_length: int | None = Option(
        None, help="In tokens. By default the model's own, up to 8,192."
    ),
    stats: bool = Option(
        False, "--stats", help="Show the time to the first token, and both rates."
    ),
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    model_dir: ModelDir = None,
    trace: Trace = None,
    server: Server = None,
) -> None:
    """Answer a prompt or piped text, or hold a conversation."""
    _run("chat", locals())


@app.command()
def listen(
    source: str | None = Argument(
        None, metavar="[-]", help="Standard input, which is also used if it is piped."
    ),
    model: Model = None,
    language: Language = None,
    languages: Languages = None,
    initial_prompt: str | None = Option(None, help="Text that each utterance follows."),
    vocabulary: Vocabulary = None,
    once: bool = Option(False, "--once", help="Print one utterance and exit, for dictation."),
    microphone: str | None = Option(None, help="Its number, or a part of its name."),
    rate: int | None = Option(None, help="Of raw 16-bit mono samples; by default, 16000."),
    silence: float = Option(0.5, help="The seconds of it that end an utterance."),
    vad_threshold: VadThreshold = 0.5,
    answer: bool = Option(False, "--answer", help="Hand each utterance to a language model."),
    speak: bool = Option(False, "--speak", help="Say the answers aloud. Speech interrupts them."),
    voice: str | None = Option(None, help="The voice that does.", show_default=defaults.VOICE),
    wake_phrase: str | None = Option(None, help="Answer only what begins with this."),
    llm: str | None = Option(
        None, help="The model that answers.", show_default=defaults.LANGUAGE_MODEL
    ),
    system: str | None = Option(None, help="Its system prompt."),
    max_tokens: int = Option(200, help="The longest answer."),
    as_json: bool = Option(False, "--json", help="Write an event a line, for programs."),
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    model_dir: ModelDir = None,
    server: Server = None,
) -> None:
    """Caption a microphone or a pipe, and answer it if asked."""
    _run("listen", locals())
    os._exit(0)  # a thread may be blocked in reading, and all output is flushed


@app.command()
def say(
    text: str | None = Argument(None, help="Without it, piped text is read. Markdown is left out."),
    voice: str | None = Option(
        None,
        help="A name from the hub's piper-voices, an .onnx file, or lfm2.5-audio.",
        show_default=defaults.VOICE,
    ),
    output: Path | None = Option(
        None, "--output", "-o", help="Write a .wav, .flac, .mp3, .opus or .m4a, and play nothing."
    ),
    speed: float = Option(1.0, help="From 0.25 to 4."),
    threads: Threads = None,
    model_dir: ModelDir = None,
    server: Server = None,
) -> None:
    """Read text aloud."""
    _run("say", locals())


@app.command()
def serve(
    host: str = Option("127.0.0.1", help="Any but a loopback address needs an API key."),
    port: int = Option(defaults.PORT, help="For HTTP; 0 takes any that is free."),
    socket: str | None = Option(
        None, help="A Unix socket's path; by default, $XDG_RUNTIME_DIR/wakeful-PORT.sock."
    ),
    wyoming_port: int | None = Option(None, help="For Home Assistant, usually 10300."),
    wyoming_host: str = Option(
        "127.0.0.1", help="Wyoming has no authentication: whoever can reach it can use it."
    ),
    zeroconf: bool = Option(
        False, "--zeroconf", help="Announce Wyoming on the network, for Home Assistant to find."
    ),
    api_key: str | None = Option(
        None, envvar="WAKEFUL_API_KEY", help="What clients of the port must send."
    ),
    model: str = Option(defaults.SPEECH_MODEL, help="The speech model, or none."),
    vocabulary: Path | None = Option(
        None, help="A file of names, such as rooms and devices, for every transcription."
    ),
    llm: str | None = Option(None, help="A language model that stays loaded."),
    heavy_llm: str | None = Option(None, help="One that is loaded on demand."),
    voice: str | None = Option(None, help=f"A voice to speak with, such as {defaults.VOICE}."),
    heavy_device: str = Option("auto", help="The heavy model's device."),
    heavy_precision: str | None = Option(None, help="The heavy model's precision."),
    heavy_idle: float = Option(
        defaults.HEAVY_IDLE_SECONDS, help="The idle seconds after which it is released."
    ),
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: str | None = Option(None, help="The speech model's precision."),
    llm_precision: str | None = Option(None, help="The resident language model's."),
    context_length: int | None = Option(None, help="The resident language model's."),
    threads: Threads = None,
    queue_size: int = Option(
        defaults.QUEUE_SIZE, help="The requests that may be under way; more get a 429."
    ),
    exit_after: float | None = Option(
        None, help="End after this many idle seconds, for socket activation."
    ),
    model_dir: str | None = Option(None, help="Where downloaded models are kept."),
) -> None:
    """Keep the models loaded. It serves OpenAI's clients, Home Assistant and a browser."""
    flags: dict[str, Any] = locals() | {"model": None if model == "none" else model}
    with reporting_failures():
        from wakeful.server.settings import DaemonSettings
        from wakeful.speech.term_lists import read_terms

        flags["vocabulary"] = tuple(read_terms(vocabulary)) if vocabulary else ()
        settings = DaemonSettings(**flags)
        with importing():
            from wakeful.server.run import serve

        serve(settings)
    os._exit(0)  # a model may still be loading on another thread


@app.command()
def bench(
    recording: Path | None = Argument(
        None, help="What to transcribe, by default synthetic speech; or a speech model's name."
    ),
    model: str = Option(defaults.SPEECH_MODEL, help="A speech model or a language model."),
    language: Language = None,
    precision: Precision = None,
    threads: Threads = None,
    batch_size: BatchSize = None,
    beam_size: BeamSize = None,
    as_json: Json = False,
) -> None:
    """Time each stage on this machine, beside its limit."""
    _run("bench", locals())


@app.command()
def devices(
    as_json: Json = False,
    report: bool = Option(
        False, "--report", help="Print all that a bug report about an NPU needs."
    ),
    compile: bool = Option(
        False, "--compile", help="Compile every xdna design. It needs the toolchain, and no NPU."
    ),
    check: Path | None = Option(
        None,
        "--check",
        metavar="FILE",
        help="Compile, test and time every design on AMD's NPU, and write a report to this file.",
    ),
) -> None:
    """Test each device, and say what to do about a missing one."""
    _run("devices", locals())


@app.command()
def plan(
    model: str = Argument(help="A speech model or a language model."),
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    chip: str | None = Option(
        None, help="Model xdna as npu1 or npu2, whatever this machine has. Without one, npu2."
    ),
    as_json: Json = False,
) -> None:
    """Show where every op would run, why, and the modelled time."""
    _run("plan", locals())


@app.command()
def calibrate(
    model: str = Argument(defaults.LANGUAGE_MODEL, help="A language model."),
    text: Path | None = Option(
        None, help="A file of text like your prompts; by default, a built-in one."
    ),
    budget: float = Option(
        defaults.PRUNING_BUDGET, help="The KL divergence that dropping shadow products may add."
    ),
    threads: Threads = None,
) -> None:
    """Find a language model's static scales for an NPU. Its first use there does this by itself."""
    _run("calibrate", locals())


@app.command()
def models(
    remove: list[str] | None = Option(
        None, help="Delete a model's download and cache; may be repeated."
    ),
    clear_cache: bool = Option(
        False, "--clear-cache", help="Delete packed weights, compiled graphs and calibrations."
    ),
    available: bool = Option(False, "--available", help="List only what can be had, also as JSON."),
    model_dir: ModelDir = None,
    as_json: Json = False,
) -> None:
    """List the models that can be had and those that are here, or remove some."""
    _run("models", locals())
