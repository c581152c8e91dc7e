"""How many home commands become a well-formed call, and the right one, beside llama-server."""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jsonschema

import wakeful
from benchmarks import command_line, home, llama_server
from benchmarks.llama_server import Answer, Tools
from benchmarks.report import markdown_table
from benchmarks.workspace import progress

Ask = Callable[[str, Tools, str, int], Answer]
ENGINES = "wakeful", *llama_server.WAYS
_MAX_TOKENS = 64  # twice the longest right call
_FILLER = re.compile(r"^(the|some) | music$")


def is_well_formed(name: str, arguments: str) -> bool:
    try:
        jsonschema.validate(json.loads(arguments), home.SCHEMAS[name])
    except (KeyError, ValueError, jsonschema.ValidationError):
        return False
    return True


def is_right(answer: Answer, command: home.Command) -> bool:
    """Whether there is one call, and it is the labelled one but for case and filler words."""

    def normalised(arguments: dict[str, Any]) -> dict[str, Any]:
        return {
            name: _FILLER.sub("", value.casefold()) if isinstance(value, str) else value
            for name, value in arguments.items()
        }

    if len(answer.calls) != 1 or not is_well_formed(*answer.calls[0]):
        return False
    name, arguments = answer.calls[0]
    is_same = normalised(json.loads(arguments)) == normalised(command.arguments)
    return name == command.tool and is_same


def answers(ask: Ask, texts: list[str], choice: str) -> Iterator[Answer]:
    with ThreadPoolExecutor(llama_server.CLIENTS) as pool:
        yield from pool.map(lambda text: ask(text, home.TOOLS, choice, _MAX_TOKENS), texts)


def score(ask: Ask, half: str, choice: str) -> list[str]:
    """The table's cells for one engine and `tool_choice`. Mistakes go to standard error."""
    commands, called, well_formed, right = home.commands(half), 0, 0, 0
    texts = [command.text for command in commands]
    for command, answer in zip(commands, answers(ask, texts, choice), strict=True):
        called += bool(answer.calls)
        well_formed += bool(answer.calls) and all(is_well_formed(*call) for call in answer.calls)
        if is_right(answer, command):
            right += 1
        else:
            progress(f"  {command.text} -> {answer.calls or answer.text!r}")
    cells = [str(called), str(well_formed), f"{right} ({right / len(commands):.0%})"]
    if choice == "required":
        return [*cells, ""]
    questions, needless = home.questions(half), 0
    for question, answer in zip(questions, answers(ask, questions, choice), strict=True):
        needless += bool(answer.calls)
        progress(f"  {question} -> {answer.calls or answer.text!r}")
    return [*cells, f"{needless} of {len(questions)}"]


@contextmanager
def started(engine: str, model: str, threads: int) -> Iterator[Ask]:
    if engine != "wakeful":
        with llama_server.running(model, engine, threads) as server:
            yield server.ask
        return
    language_model = wakeful.LanguageModel(model, threads=threads)

    def ask(text: str, tools: Tools, choice: str, max_tokens: int) -> Answer:
        reply = language_model.chat(text, max_tokens, 0, tools=tools, tool_choice=choice)
        words = "".join(reply)
        return Answer(words, [(call.name, call.arguments) for call in reply.tool_calls])

    yield ask


def main() -> None:
    ways = "; ".join(f"{name}: {way}" for name, way in llama_server.WAYS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.home_commands",
        description=__doc__,
        epilog=f"The engines but wakeful are llama-server, which must be on the PATH. {ways}.",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a SmolLM2")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--half", choices=home.HALVES, default="held-out")
    choices = "required", "auto"
    parser.add_argument("--tool-choice", nargs="+", choices=choices, default=choices)
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    options, rows = parser.parse_args(), []
    for engine in options.engines:
        with started(engine, options.model, options.threads) as ask:
            for choice in options.tool_choice:
                progress(f"{engine}, {choice}:")
                rows.append([engine, choice, *score(ask, options.half, choice)])
                progress(" | ".join(rows[-1]))
    print(f"{len(home.commands(options.half))} {options.half} commands, {options.model}, greedy.\n")
    header = ["Engine", "tool_choice", "Called", "Well formed", "Right", "Needless calls"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    command_line.run(main)
