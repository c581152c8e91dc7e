"""Which messages of a conversation are dropped when it outgrows the model's context."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import TypeVar

from wakeful.errors import ContextError
from wakeful.text.messages import SYSTEM_ROLES

T = TypeVar("T")
Turn = list[int]  # the indexes of messages that stay or go together

_DEFAULT_REPLY_TOKENS = 512
_MAX_OVERSIZED_TURNS = 16  # each costs a search; whatever is older than this many is dropped


def turns_of(messages: Sequence[Mapping[str, object]]) -> list[Turn]:
    """Each user message with its answer, tool calls and results. A second answer is a turn of its
    own, and system messages are in none."""
    turns: list[Turn] = []
    is_answered = True
    for index, message in enumerate(messages):
        if (role := message["role"]) in SYSTEM_ROLES:
            continue
        if not turns or role == "user" or (role == "assistant" and is_answered):
            turns.append([])
        turns[-1].append(index)
        is_answered = role == "assistant" and not message.get("tool_calls")
    return turns


def messages_to_drop(
    messages: Sequence[Mapping[str, object]],
    count_tokens: Callable[[list[int]], int],
    context: int,
    max_tokens: int | None,
) -> list[int]:
    """The indexes of the fewest old turns' messages that must go to leave room for a reply.

    System messages and the last turn always stay. A turn that does not fit beside just those is
    dropped alone, so that it does not take all older turns with it.

    `count_tokens` gives the prompt's length without the given messages. It raises `ContextError`
    if that is too long, and so does this function if no dropping can help.
    """
    with suppress(ContextError):
        if count_tokens([]) + (max_tokens or _DEFAULT_REPLY_TOKENS) <= context:
            return []
    older = turns_of(messages)[:-1]
    droppable = set(chain(*older))

    def all_but(turns: Iterable[Turn]) -> list[int]:
        return sorted(droppable.difference(*turns))

    spare = context - count_tokens(all_but([]))
    reserved = min(max_tokens, spare // 2) if max_tokens else min(_DEFAULT_REPLY_TOKENS, spare // 4)

    def fits(turns: list[Turn]) -> bool:
        with suppress(ContextError):
            return count_tokens(all_but(turns)) + reserved <= context
        return False

    kept: list[Turn] = []
    for _ in range(_MAX_OVERSIZED_TURNS):
        first = bisect_left(range(len(older)), True, key=lambda at: fits(older[at:] + kept))
        kept += older[first:]
        if not first or fits([older[first - 1]]):
            break
        del older[first - 1 :]
    return all_but(kept)


def without(values: Iterable[T], indexes: Collection[int]) -> list[T]:
    dropped = set(indexes)
    return [value for index, value in enumerate(values) if index not in dropped]
