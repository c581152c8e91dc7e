"""How much sooner a new command's first token comes, once tools and state have been seen."""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tool_cache", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--devices", type=command_line.at_least(1), default=72)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3)
    options, firsts, laters = parser.parse_args(), [], []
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
