"""How much sooner a new command's first token comes, once tools and state have been seen.

With --tools: how long lists of so many tools take to prepare, and then to prefill.
"""

import argparse
import time
from itertools import product
from statistics import median

import wakeful
from benchmarks import command_line, home

_DEVICES = "ceiling light", "lamp", "thermostat", "speaker", "blind", "window", "fan", "socket"


def state(devices: int) -> str:
    """A list of devices, as Home Assistant puts in its system prompt."""
    names = list(product(range(1, devices + 1), home.ROOMS, _DEVICES))[:devices]
    return "\n".join(
        f"- names: {room} {device} {number}\n  state: '{'off' if index % 3 else 'on'}'\n"
        f"  areas: {room}"
        for index, (number, room, device) in enumerate(names)
    )


def tool_list(count: int) -> list[dict]:
    """No two of the tools have the same name or schema, here or in a list of another length."""
    return [
        {
            "name": f"set_{count}_{number}",
            "description": "Sets a level",
            "parameters": {
                "type": "object",
                "properties": {"level": {"type": "integer", "maximum": 100 * count + number}},
                "required": ["level"],
            },
        }
        for number in range(count)
    ]


def time_tool_lists(model: str, counts: list[int]) -> None:
    language_model = wakeful.LanguageModel(model)
    list(language_model.chat("Hello", 2, tools=home.TOOLS))  # which builds the tokenizer's trie
    for count in counts:
        tools, began = tool_list(count), time.perf_counter()
        reply = language_model.chat("Set the first level to 3.", 1, 0, tools=tools)
        prepared = time.perf_counter()
        list(reply)
        print(
            f"{count} tools: {prepared - began:.3f} s to prepare, and "
            f"{time.perf_counter() - prepared:.2f} s to prefill {reply.prompt_tokens:,} tokens"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tool_cache", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--devices", type=command_line.at_least(1), default=72)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3)
    parser.add_argument("--tools", type=command_line.at_least(1), nargs="+")
    options, firsts, laters = parser.parse_args(), [], []
    if options.tools:
        time_tool_lists(options.model, options.tools)
        return
    system = {"role": "system", "content": f"The home's devices:\n{state(options.devices)}"}
    for _ in range(options.runs):
        language_model, replies = wakeful.LanguageModel(options.model), []  # with an empty cache
        list(language_model.chat("Hello", 2))
        for command in home.commands("held-out")[::11]:
            messages = [system, {"role": "user", "content": command.text}]
            replies.append(language_model.chat(messages, 32, 0, tools=home.TOOLS))
            list(replies[-1])
        firsts.append(replies[0])
        laters += replies[1:]
    first, later = (median(r.first_token_seconds for r in group) for group in (firsts, laters))
    print(
        f"{firsts[0].prompt_tokens:,} tokens, of which {laters[0].cached_tokens:,} are reused: the "
        f"first command starts in {first:.2f} s (median of {len(firsts)}) and a new one in "
        f"{later:.3f} s (median of {len(laters)}), {first / later:.0f} times sooner."
    )


if __name__ == "__main__":
    command_line.run(main)
