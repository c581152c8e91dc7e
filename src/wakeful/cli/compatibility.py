"""Accepts the spellings of openai-whisper's command, and `--server` with no address."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

_SWITCHES = {
    "--carry-initial-prompt",
    "--condition-on-previous-text",
    "--fp16",
    "--highlight-words",
    "--verbose",
    "--word-timestamps",
}
# Where its "None" is our default, the flag is dropped.
_OPTIONAL = {
    "--beam-size",
    "--hallucination-silence-threshold",
    "--max-line-count",
    "--max-line-width",
    "--max-words-per-line",
    "--threads",
}
_NONE_MEANS = {"--best-of": "1", "--temperature-increment-on-fallback": "0"}
# What its scripts have in mind when they give only the first flag.
_IMPLIED = {"--patience": "--beam-size=5", "--hallucination-silence-threshold": "--word-timestamps"}
_TEXTS = {"--initial-prompt", "--prepend-punctuations", "--append-punctuations", "--term"}
_ADDRESS = re.compile(r"(https?://|unix:)\S.*|([\w.-]+:|\[[\w:]+\]:)?\d+|.*\.sock(et)?")


def _is_address(text: str) -> bool:
    with suppress(OSError, ValueError):
        return bool(_ADDRESS.fullmatch(text)) or Path(text).is_socket()
    return False


def translate_arguments(arguments: list[str]) -> list[str]:
    pairs = zip(arguments, [*arguments[1:], ""], strict=False)
    arguments = ["--server=" if a == "--server" and not _is_address(b) else a for a, b in pairs]
    if arguments[:1] != ["transcribe"]:
        return arguments
    arguments = list(_translated(arguments))
    flags = {each.partition("=")[0] for each in takewhile(lambda each: each != "--", arguments)}
    implied = [more for flag, more in _IMPLIED.items() if flag in flags]
    return [arguments[0], *implied, *arguments[1:]]  # first, so that the user's own flags win


def _translated(rest: list[str]) -> Iterator[str]:
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        if not argument.startswith("--"):
            yield argument
            continue
        flag, equals, value = argument.partition("=")
        flag = flag.replace("_", "-")
        if equals:
            rest.insert(0, value)
        following = rest[0] if rest else ""
        if flag in _SWITCHES and following.capitalize() in ("True", "False"):
            yield flag if rest.pop(0).capitalize() == "True" else f"--no-{flag[2:]}"
        elif (flag in _OPTIONAL and following == "None") or (flag, following) == ("--threads", "0"):
            rest.pop(0)
        elif flag in _NONE_MEANS and following == "None":
            rest[0] = _NONE_MEANS[flag]
            yield flag
        elif flag == "--device" and following.partition(":")[0] == "cuda":
            rest[0] = "gpu" if following == "cuda" else f"torch:{following}"
            yield flag
        elif equals or (flag in _TEXTS and rest):
            yield f"{flag}={rest.pop(0)}"
        else:
            yield flag
    yield from rest
