"""Keeps a model's reasoning apart from its answer."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain, islice

from wakeful.text.parts import Reasoning
from wakeful.text.stops import length_before_partial_marker

THINK, END_THINK = "<think>", "</think>"


class Thinking(Enum):
    """Whether the reply to a prompt starts with reasoning."""

    NONE = auto()
    POSSIBLE = auto()  # it may open its reply with the tag
    BEGUN = auto()  # the template has written the tag


def thinking_after(prompt: str, has_tags: bool, must_end: bool) -> tuple[str, Thinking]:
    """The prompt, and whether reasoning follows it. `must_end` adds an empty block of reasoning,
    which switches it off even if the template has no switch."""
    ending = prompt.rstrip()
    if ending.endswith(THINK):
        return (
            (f"{prompt}\n{END_THINK}\n\n", Thinking.NONE) if must_end else (prompt, Thinking.BEGUN)
        )
    if not has_tags or ending.endswith(END_THINK):
        return prompt, Thinking.NONE
    if must_end:
        return f"{prompt}{THINK}\n\n{END_THINK}\n\n", Thinking.NONE
    return prompt, Thinking.POSSIBLE


def split_reasoning(pieces: Iterable[str], thinking: Thinking) -> Iterator[str | Reasoning]:
    """The reasoning, without its tags and the space around it, and then the answer."""
    pieces, held = iter(pieces), ""
    if thinking is Thinking.POSSIBLE:
        for piece in pieces:
            held += piece
            if held.lstrip().startswith(THINK):
                held, thinking = held.lstrip().removeprefix(THINK), Thinking.BEGUN
                break
            if not THINK.startswith(held.lstrip()):
                break
    if thinking is not Thinking.BEGUN:
        yield from filter(None, chain([held], pieces))
        return
    has_begun = False
    for piece in chain([""], pieces):
        held = held + piece if has_begun else (held + piece).lstrip()
        thought, tag, answer = held.partition(END_THINK)
        if not tag:
            thought = held[: length_before_partial_marker(held, [END_THINK])]
        if thought := thought.rstrip():
            has_begun = True
            yield Reasoning(thought)
        if tag:
            stripped = (piece.lstrip() for piece in chain([answer], pieces))
            yield from islice(filter(None, stripped), 1)
            yield from pieces
            return
        held = held[len(thought) :]
    if held := held.rstrip():
        yield Reasoning(held)
