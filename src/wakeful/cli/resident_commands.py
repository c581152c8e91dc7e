"""The flags of the commands that stay running."""

import os
from typing import Annotated

from typer import Argument, Option

from wakeful import defaults
from wakeful.cli.console import reporting_failures
from wakeful.cli.flags import (
    DecodeDevice,
    Device,
    Language,
    Model,
    ModelDir,
    Precision,
    Server,
    Threads,
)


def listen(
    source: Annotated[
        str | None,
        Argument(metavar="[-]", help="Standard input, which is also used if it is piped."),
    ] = None,
    model: Model = None,
    language: Language = None,
    languages: Annotated[
        str | None, Option(help="Allow only these, such as en,de; detected per utterance.")
    ] = None,
    initial_prompt: Annotated[str | None, Option(help="Text that each utterance follows.")] = None,
    microphone: Annotated[str | None, Option(help="Its number, or a part of its name.")] = None,
    rate: Annotated[
        int | None, Option(help="Of raw 16-bit mono samples; by default, 16000.")
    ] = None,
    silence: Annotated[float, Option(help="The seconds of it that end an utterance.")] = 0.5,
    vad_threshold: Annotated[float, Option(help="The probability at which speech starts.")] = 0.5,
    answer: Annotated[
        bool, Option("--answer", help="Hand each utterance to a language model.")
    ] = False,
    wake_phrase: Annotated[str | None, Option(help="Answer only what begins with this.")] = None,
    llm: Annotated[
        str | None, Option(help="The model that answers.", show_default=defaults.LANGUAGE_MODEL)
    ] = None,
    system: Annotated[str | None, Option(help="Its system prompt.")] = None,
    max_tokens: Annotated[int, Option(help="The longest answer.")] = 200,
    json: Annotated[bool, Option("--json", help="Write an event a line, for programs.")] = False,
    device: Device = "auto",
    decode_device: DecodeDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    model_dir: ModelDir = None,
    server: Server = None,
) -> None:
    """Caption a microphone or a pipe, and answer it if asked."""
    flags = dict(locals())
    with reporting_failures():
        from wakeful.cli.listen import run

        run(flags)
    os._exit(0)  # a thread may be blocked in reading, and all output is flushed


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
    flags = dict(locals())
    flags["model"] = None if model == "none" else model
    with reporting_failures():
        from wakeful.server.settings import DaemonSettings

        settings = DaemonSettings(**flags)
        from wakeful.server.run import serve

        serve(settings)
    os._exit(0)  # a model may still be loading on another thread
