"""The commands and their flags."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import wakeful
from wakeful import defaults
from wakeful.cli import resident_commands
from wakeful.cli.console import reporting_failures
from wakeful.cli.flags import (
    BatchSize,
    BeamSize,
    DecodeDevice,
    Device,
    Json,
    Language,
    Model,
    ModelDir,
    Precision,
    Server,
    Threads,
    Trace,
)

app = typer.Typer(
    help="Fast speech recognition and small language models on your own machine.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich alone takes longer to import than the help may take
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)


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
    languages: Annotated[
        str | None, Option(help="Allow only these, such as en,de; detected per utterance.")
    ] = None,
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
    vad_threshold: Annotated[float, Option(help="The probability at which speech starts.")] = 0.5,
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
    flags = dict(locals())
    with reporting_failures():
        from wakeful.cli.transcribe import run
        from wakeful.runtime.trace import tracing

        with tracing(flags.pop("trace")):
            status = run(flags)
        raise typer.Exit(status)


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
    flags = dict(locals())
    with reporting_failures():
        from wakeful.cli.chat import run
        from wakeful.runtime.trace import tracing

        with tracing(flags.pop("trace")):
            run(flags)


app.command()(resident_commands.listen)
app.command()(resident_commands.serve)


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
    json: Json = False,
) -> None:
    """Time each stage on this machine, beside its limit."""
    flags = dict(locals())
    with reporting_failures():
        from wakeful.cli.bench import run

        run(**flags)


@app.command()
def devices(
    json: Json = False,
    report: Annotated[
        bool, Option("--report", help="Print all that a bug report about an NPU needs.")
    ] = False,
    compile: Annotated[
        bool,
        Option("--compile", help="Compile every xdna design. It needs the toolchain, and no NPU."),
    ] = False,
) -> None:
    """Test each device, and say what to do about a missing one."""
    with reporting_failures():
        from wakeful.cli.devices import compile_designs, show_devices, show_report

        if compile:
            compile_designs()
        elif report:
            show_report()
        else:
            show_devices(json)


@app.command()
def plan(
    model: Annotated[str, Argument(help="A speech model or a language model.")],
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Show where every op would run, why, and the modelled time."""
    flags = dict(locals())
    with reporting_failures():
        from wakeful.cli.plan import show_plan

        show_plan(as_json=flags.pop("json"), **flags)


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
    with reporting_failures():
        from wakeful.cli.calibrate import run

        run(model, text, budget, threads)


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
    json: Json = False,
) -> None:
    """List the downloaded models and their sizes, or remove some."""
    with reporting_failures():
        from wakeful.cli.models import run

        run(remove or [], clear_cache, json, model_dir)
