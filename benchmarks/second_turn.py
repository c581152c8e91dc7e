"""How much sooner a conversation's second turn starts, after a long system prompt."""

import argparse
from statistics import median

import wakeful
from benchmarks import command_line
from benchmarks.divergence import manual


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.second_turn", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--characters", type=command_line.at_least(1), default=13_000)
    parser.add_argument("--runs", type=command_line.at_least(1), default=5)
    options = parser.parse_args()
    language_model, turns = wakeful.LanguageModel(options.model), ([], [])
    list(language_model.chat("Hello", 2))
    for run in range(options.runs):
        messages = [{"role": "system", "content": f"{run}. {manual()[: options.characters]}"}]
        for replies, ask in zip(turns, ("What is a block?", "And what is a scope?"), strict=True):
            messages.append({"role": "user", "content": ask})
            replies.append(language_model.chat(messages, 32))
            messages.append({"role": "assistant", "content": "".join(replies[-1])})
    first, second = (median(reply.first_token_seconds for reply in replies) for replies in turns)
    print(
        f"{turns[0][0].prompt_tokens:,} tokens: the first turn starts in {first:.2f} s and the "
        f"second in {second:.3f} s, {first / second:.0f} times sooner (median of {options.runs})."
    )


if __name__ == "__main__":
    command_line.run(main)
