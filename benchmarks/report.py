"""Markdown tables, and the conditions that a result was measured under."""

import argparse
import json
import os
import platform
import re
from pathlib import Path
from typing import Any

from benchmarks.engines import Engine, is_parakeet

Results = dict[str, Any]  # as written by --json


def conditions(options: argparse.Namespace) -> Results:
    return {
        "machine": machine(),
        "python": platform.python_version(),
        "model": options.model,
        "threads": options.threads,
        "beam_size": options.beam_size,
    }


def identity(engine: Engine) -> Results:
    return {
        "name": engine.name,
        "is_wakeful": engine.peer is None,
        "settings": engine.settings,
        "versions": engine.versions(),
    }


def describe_conditions(results: Results) -> str:
    decoding = f"beam of {results['beam_size']}" if results["beam_size"] else "greedy"
    versions = {name: v for engine in results["engines"] for name, v in engine["versions"].items()}
    packages = ", ".join(f"{name} {version}" for name, version in versions.items())
    family = "" if is_parakeet(results["model"]) else "Whisper "
    return (
        f"{family}{results['model']}, {decoding}, threads: {results['threads']}. "
        f"{results['machine']}.\nPython {results['python']}, {packages}."
    )


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """The first column is aligned left and the others right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(row: list[str]) -> str:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def write_json(path: Path, results: Results) -> None:
    path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def machine() -> str:
    return f"{processor()}, {os.cpu_count()} logical cores, {platform.system()}"


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (match := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        return match[1]
    return platform.processor() or platform.machine()
