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

Model = Annotated[
    str | None,
    Option(
        help="tiny, base (the default), small, turbo and so on, a Hugging Face id, or a folder."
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
Threads = Annotated[int | None, Option(help="By default, the physical cores that may be used.")]
Language = Annotated[str | None, Option(help="A code or an English name. Detected by default.")]
Languages = Annotated[
    str | None, Option(help="Allow only these, such as en,de; detected per utterance.")
]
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
    from wakeful.runtime.trace import tracing

    with reporting_failures():
        module = import_module(f"wakeful.cli.{command}")
        with tracing(flags.pop("trace", None)):
            return module.run(**flags)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"wakeful {wakeful.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def transcribe(
    inputs: Annotated[
        list[str],
        Argument(metavar="FILE_OR_FOLDER...", help="Audio or video; - is standard input."),
    ],
    model: Model = None,
    language: Language = None,
    languages: Languages = None,
    multilingual: Annotated[
        bool, Option("--multilingual", help="Detect any language per utterance.")
    ] = False,
    task: Annotated[str, Option(help="transcribe, or translate into English.")] = "transcribe",
    output_format: Annotated[
        str | None,
        Option("--output-format", "-f", help="txt (the default), srt, vtt, tsv, json or all."),
    ] = None,
    output_dir: Annotated[
        Path | None, Option("--output-dir", "-o", help="Write files here, not to standard output.")
    ] = None,
    skip_existing: Annotated[
        bool, Option("--skip-existing", help="Skip inputs whose outputs exist.")
    ] = False,
    verbose: Annotated[
        bool | None, Option(help="Print segments with their times, or show no progress at all.")
    ] = None,
    word_timestamps: Annotated[bool, Option(help="Time each word.")] = False,
    max_line_width: Annotated[int | None, Option(help="Characters in a subtitle line.")] = None,
    max_line_count: Annotated[int | None, Option(help="Lines in a subtitle.")] = None,
    max_words_per_line: Annotated[int | None, Option(help="Words in a subtitle line.")] = None,
    highlight_words: Annotated[bool, Option(help="Underline each word as it is spoken.")] = False,
    prepend_punctuations: Annotated[
        str | None, Option(help="Marks that join the next word.")
    ] = None,
    append_punctuations: Annotated[
        str | None, Option(help="Marks that join the word before.")
    ] = None,
    track: Annotated[int | None, Option(help="Which audio track, counted from 0.")] = None,
    split_channels: Annotated[
        bool, Option("--split-channels", help="One speaker per channel.")
    ] = False,
    clip_timestamps: Annotated[
        str | None, Option(help="Only these seconds: start,end,start,...")
    ] = None,
    vad: Annotated[bool, Option(help="Find speech with voice activity detection.")] = True,
    vad_threshold: VadThreshold = 0.5,
    initial_prompt: Annotated[
        str | None, Option(help="Text that the first window follows.")
    ] = None,
    carry_initial_prompt: Annotated[bool, Option(help="Give the prompt to every window.")] = False,
    condition_on_previous_text: Annotated[
        bool, Option(help="Give each window the text before it. Slower: windows run in turn.")
    ] = False,
    vocabulary: Annotated[
        Path | None, Option(help="A file of names and jargon, one to a line.")
    ] = None,
    term: Annotated[
        list[str] | None, Option(help="One more name or term; may be repeated.")
    ] = None,
    beam_size: BeamSize = None,
    patience: Annotated[
        float | None, Option(help="Finish this many times the beam's size.")
    ] = None,
    length_penalty: Annotated[
        float | None, Option(help="From 0 to 1; by default, rank by mean.")
    ] = None,
    best_of: Annotated[int, Option(help="Samples drawn at each temperature above 0.")] = 5,
    seed: Annotated[int, Option(help="For sampling.")] = 0,
    temperature: Annotated[float, Option(help="The first temperature to try.")] = 0.0,
    temperature_increment_on_fallback: Annotated[float, Option(help="0 turns fallback off.")] = 0.2,
    compression_ratio_threshold: Annotated[
        str, Option(metavar="FLOAT|None", help="Above it, text is too repetitive.")
    ] = "2.4",
    logprob_threshold: Annotated[
        str, Option(metavar="FLOAT|None", help="Below it, text is too unsure.")
    ] = "-1",
    no_speech_threshold: Annotated[
        str, Option(metavar="FLOAT|None", help="Above it, unsure text is silence.")
    ] = "0.6",
    hallucination_silence_threshold: Annotated[
        float | None,
        Option(help="Drop implausible segments between silences this many seconds long."),
    ] = None,
    suppress_tokens: Annotated[
        str, Option(help="Token ids to ban; -1 is the non-speech symbols.")
    ] = "-1",
    suppress_blank: Annotated[bool, Option(help="Ban a blank first token.")] = True,
    no_repeat_ngram_size: Annotated[int, Option(help="Ban repeats of this many tokens.")] = 0,
    without_timestamps: Annotated[
        bool, Option("--without-timestamps", help="One segment per window.")
    ] = False,
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    batch_size: BatchSize = None,
    pooled_padding: Annotated[
        bool | None, Option(help="Make a short window cost what its length costs. On for int8.")
    ] = None,
    draft_model: Annotated[
        str | None, Option(help="A smaller speech model that proposes tokens.")
    ] = None,
    model_dir: ModelDir = None,
    trace: Trace = None,
    server: Server = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Spread the files over a Ray cluster; local starts one here."
        ),
    ] = None,
    fp16: Annotated[
        bool,
        Option(help="For openai-whisper's scripts. It is a GPU's default, and a CPU has none."),
    ] = False,
) -> None:
    """Transcribe recordings."""
    raise typer.Exit(_run("transcribe", locals()))


@app.command()
def chat(
    prompt: Annotated[
        str | None,
        Argument(help="Piped text is added after it. With neither, a conversation starts."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="A Llama, Qwen or LFM2: a Hugging Face id, or a folder.",
            show_default=defaults.LANGUAGE_MODEL,
        ),
    ] = None,
    system: Annotated[str | None, Option(help="The system prompt.")] = None,
    max_tokens: Annotated[int | None, Option(help="The longest answer.")] = None,
    temperature: Annotated[
        float | None, Option(help="0 is greedy. Sampling defaults to the checkpoint's advice.")
    ] = None,
    top_k: Annotated[int | None, Option(help="Draw from this many tokens; 0 is all.")] = None,
    top_p: Annotated[float | None, Option(help="Draw from this much of the probability.")] = None,
    min_p: Annotated[
        float | None, Option(help="Drop tokens under this share of the best one's probability.")
    ] = None,
    repetition_penalty: Annotated[
        float | None, Option(help="Above 1, tokens already seen are less likely.")
    ] = None,
    seed: Annotated[int | None, Option(help="Makes sampling repeatable.")] = None,
    stop: Annotated[
        list[str] | None, Option(help="End the answer before this text; may be repeated.")
    ] = None,
    prompt_lookup: Annotated[
        bool, Option("--prompt-lookup", help="Draft from the prompt. Quick when answers quote it.")
    ] = False,
    draft_model: Annotated[str | None, Option(help="A smaller model that proposes tokens.")] = None,
    context_length: Annotated[
        int | None, Option(help="In tokens. By default the model's own, up to 8,192.")
    ] = None,
    stats: Annotated[
        bool, Option("--stats", help="Show the time to the first token, and both rates.")
    ] = False,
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
    source: Annotated[
        str | None,
        Argument(metavar="[-]", help="Standard input, which is also used if it is piped."),
    ] = None,
    model: Model = None,
    language: Language = None,
    languages: Languages = None,
    initial_prompt: Annotated[str | None, Option(help="Text that each utterance follows.")] = None,
    microphone: Annotated[str | None, Option(help="Its number, or a part of its name.")] = None,
    rate: Annotated[
        int | None, Option(help="Of raw 16-bit mono samples; by default, 16000.")
    ] = None,
    silence: Annotated[float, Option(help="The seconds of it that end an utterance.")] = 0.5,
    vad_threshold: VadThreshold = 0.5,
    answer: Annotated[
        bool, Option("--answer", help="Hand each utterance to a language model.")
    ] = False,
    wake_phrase: Annotated[str | None, Option(help="Answer only what begins with this.")] = None,
    llm: Annotated[
        str | None, Option(help="The model that answers.", show_default=defaults.LANGUAGE_MODEL)
    ] = None,
    system: Annotated[str | None, Option(help="Its system prompt.")] = None,
    max_tokens: Annotated[int, Option(help="The longest answer.")] = 200,
    as_json: Annotated[bool, Option("--json", help="Write an event a line, for programs.")] = False,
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
def serve(
    host: Annotated[str, Option(help="Any but a loopback address needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(help="For HTTP; 0 takes any that is free.")] = defaults.PORT,
    socket: Annotated[
        str | None,
        Option(help="A Unix socket's path; by default, $XDG_RUNTIME_DIR/wakeful-PORT.sock."),
    ] = None,
    wyoming_port: Annotated[int | None, Option(help="For Home Assistant, usually 10300.")] = None,
    wyoming_host: Annotated[
        str, Option(help="Wyoming has no authentication: whoever can reach it can use it.")
    ] = "127.0.0.1",
    api_key: Annotated[
        str | None, Option(envvar="WAKEFUL_API_KEY", help="What clients of the port must send.")
    ] = None,
    model: Annotated[str, Option(help="The speech model, or none.")] = defaults.SPEECH_MODEL,
    llm: Annotated[str | None, Option(help="A language model that stays loaded.")] = None,
    heavy_llm: Annotated[str | None, Option(help="One that is loaded on demand.")] = None,
    heavy_device: Annotated[str, Option(help="The heavy model's device.")] = "auto",
    heavy_precision: Annotated[str | None, Option(help="The heavy model's precision.")] = None,
    heavy_idle: Annotated[
        float, Option(help="The idle seconds after which it is released.")
    ] = defaults.HEAVY_IDLE_SECONDS,
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Annotated[str | None, Option(help="The speech model's precision.")] = None,
    llm_precision: Annotated[str | None, Option(help="The resident language model's.")] = None,
    context_length: Annotated[int | None, Option(help="The resident language model's.")] = None,
    threads: Threads = None,
    queue_size: Annotated[
        int, Option(help="The requests that may be under way; more get a 429.")
    ] = defaults.QUEUE_SIZE,
    exit_after: Annotated[
        float | None, Option(help="End after this many idle seconds, for socket activation.")
    ] = None,
    model_dir: Annotated[str | None, Option(help="Where downloaded models are kept.")] = None,
) -> None:
    """Keep the models loaded. It serves OpenAI's clients, Home Assistant and a browser."""
    flags: dict[str, Any] = locals() | {"model": None if model == "none" else model}
    with reporting_failures():
        from wakeful.server.settings import DaemonSettings

        settings = DaemonSettings(**flags)
        from wakeful.server.run import serve

        serve(settings)
    os._exit(0)  # a model may still be loading on another thread


@app.command()
def bench(
    recording: Annotated[
        Path | None,
        Argument(help="What to transcribe; by default, some minutes of synthetic speech."),
    ] = None,
    model: Annotated[str, Option(help="A speech model or a language model.")] = "base",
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
    report: Annotated[
        bool, Option("--report", help="Print all that a bug report about an NPU needs.")
    ] = False,
    compile: Annotated[
        bool,
        Option("--compile", help="Compile every xdna design. It needs the toolchain, and no NPU."),
    ] = False,
) -> None:
    """Test each device, and say what to do about a missing one."""
    _run("devices", locals())


@app.command()
def plan(
    model: Annotated[str, Argument(help="A speech model or a language model.")],
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Show where every op would run, why, and the modelled time."""
    _run("plan", locals())


@app.command()
def calibrate(
    model: Annotated[str, Argument(help="A language model.")] = defaults.LANGUAGE_MODEL,
    text: Annotated[
        Path | None, Option(help="A file of text like your prompts; by default, a built-in one.")
    ] = None,
    budget: Annotated[
        float, Option(help="The KL divergence that dropping shadow products may add.")
    ] = defaults.PRUNING_BUDGET,
    threads: Threads = None,
) -> None:
    """Find a language model's static scales for an NPU. Its first use there does this by itself."""
    _run("calibrate", locals())


@app.command()
def models(
    remove: Annotated[
        list[str] | None, Option(help="Delete a model's download and cache; may be repeated.")
    ] = None,
    clear_cache: Annotated[
        bool,
        Option("--clear-cache", help="Delete packed weights, compiled graphs and calibrations."),
    ] = False,
    model_dir: ModelDir = None,
    as_json: Json = False,
) -> None:
    """List the downloaded models and their sizes, or remove some."""
    _run("models", locals())
