"""Whether replies fit their JSON schemas, and what the constraint costs in speed."""

import argparse
import json
import time
from collections import Counter
from statistics import median

import jsonschema

import wakeful
from benchmarks import command_line
from benchmarks.report import markdown_table
from benchmarks.schema_cases import CASES
from benchmarks.workspace import BenchmarkError, progress


def prompt(case: str) -> str:
    request, schema = CASES[case]
    return f"{request} Answer in JSON that fits this schema: {json.dumps(schema)}"


def outcome(model: wakeful.LanguageModel, case: str, seed: int, max_tokens: int) -> str:
    """One reply at temperature 1: "valid", "invalid", or "cut off" by the token limit."""
    schema = CASES[case][1]
    reply = model.chat(prompt(case), max_tokens, 1, seed=seed, json_schema=schema)
    text = "".join(reply)
    if reply.finish_reason == "length":
        progress(f"{case}, seed {seed}, is cut off: {text!r}")
        return "cut off"
    try:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
    except (ValueError, jsonschema.ValidationError) as error:
        progress(f"{case}, seed {seed}, is invalid: {text!r}: {error}")
        return "invalid"
    return "valid"


def validity(model: wakeful.LanguageModel, options: argparse.Namespace) -> None:
    seeds = range(options.seeds)
    counts = Counter(outcome(model, c, seed, options.max_tokens) for c in CASES for seed in seeds)
    print(
        f"{counts.total()} replies to {len(CASES)} schemas: {counts['valid']} valid, "
        f"{counts['invalid']} invalid, {counts['cut off']} cut off at {options.max_tokens} tokens."
    )
    if counts["invalid"]:
        raise BenchmarkError("a finished reply does not fit its schema")


def timed(model: wakeful.LanguageModel, case: str, **options: object) -> Counter[str]:
    """A whole reply's time and tokens, from the call on. Its prompt is already cached."""
    start = time.perf_counter()
    reply = model.chat(prompt(case), **options)
    list(reply)
    seconds = time.perf_counter() - start
    tokens, forced = reply.generated_tokens, reply.forced_tokens
    sampled = tokens - forced + (reply.finish_reason == "stop")  # the end token takes a step too
    return Counter(seconds=seconds, tokens=tokens, sampled=sampled)


def speed(model: wakeful.LanguageModel, options: argparse.Namespace) -> None:
    list(model.chat("Hello", json_schema={"type": "null"}))  # builds the tokenizer's trie, once
    rows = []
    for temperature in (0, 1):
        runs = []
        for seed in range(options.runs):
            free, constrained = Counter[str](), Counter[str]()
            for case, (_, schema) in CASES.items():
                list(model.chat(prompt(case), 1))
                common = {"temperature": temperature, "seed": seed}
                made = timed(model, case, max_tokens=64, json_schema=schema, **common)
                constrained.update(made)
                free.update(timed(model, case, max_tokens=max(made["sampled"], 1), **common))
            counts = free["sampled"], constrained["sampled"], constrained["tokens"]
            seconds = free["seconds"], constrained["seconds"], constrained["seconds"]
            runs.append([count / taken for count, taken in zip(counts, seconds, strict=True)])
        rates = [f"{median(column):.1f}" for column in zip(*runs, strict=True)]
        kept = [run[1] / run[0] for run in runs]
        share = f"{median(kept):.0%} ({min(kept):.0%}-{max(kept):.0%})"
        rows.append([str(temperature), *rates, share])
    print(f"Tokens a second, median of {options.runs}. Compiling the schema is timed.\n")
    header = ["Temperature", "Free", "Constrained: sampled", "With forced", "Sampled, of free"]
    print(markdown_table(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.schemas", description=__doc__)
    parser.add_argument("measure", choices=["validity", "speed"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--seeds", type=command_line.at_least(1), default=8, help="for validity")
    parser.add_argument("--max-tokens", type=command_line.at_least(1), default=200)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3, help="for speed")
    options = parser.parse_args()
    measure = validity if options.measure == "validity" else speed
    measure(wakeful.LanguageModel(options.model), options)


if __name__ == "__main__":
    command_line.run(main)
