"""Which messages of a conversation are dropped when it outgrows the model's context.

Every such rule is here. Whoever keeps the history only removes the messages that they name.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

from wakeful.errors import ContextError
from wakeful.text.messages import SYSTEM_ROLES
from wakeful.text.reply import Reply, Summary

T = TypeVar("T")
TurnIndexes = list[int]  # of the messages that stay or go together

_DEFAULT_REPLY_TOKENS = 512
_MAX_OVERSIZED_TURNS = 16  # each costs a search; whatever is older than this many is dropped


def turns_of(messages: Sequence[Mapping[str, Any]]) -> list[TurnIndexes]:
    """Each user message with its answer, tool calls and results. A second answer is a turn of its
    own, and system messages are in none."""
    turns: list[TurnIndexes] = []
    is_answered = True
    for index, message in enumerate(messages):
        if (role := message["role"]) in SYSTEM_ROLES:
            continue
        if not turns or role == "user" or (role == "assistant" and is_answered):
            turns.append([])
        turns[-1].append(index)
        is_answered = role == "assistant" and not message.get("tool_calls")
    return turns


def start_within_context(
    messages: Sequence[Mapping[str, Any]],
    start_without: Callable[[Collection[int]], Reply[str]],
    context: int,
    max_tokens: int | None,
) -> Reply[str]:
    """Start a reply without the `messages_to_drop`, which its summary then lists."""
    # A reply does no work until it is read, so starting one measures its prompt.
    start = lru_cache(1)(start_without)
    dropped = messages_to_drop(
        messages, lambda indexes: start(tuple(indexes)).prompt_tokens, context, max_tokens
    )
    reply = start(tuple(dropped))

    def summary() -> Summary:
        return replace(reply.summary(), dropped_messages=dropped)

    return Reply(reply.parts(), summary, reply.cancel, reply.close)


def messages_to_drop(
    messages: Sequence[Mapping[str, Any]],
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

    def all_but(turns: Iterable[TurnIndexes]) -> list[int]:
        return sorted(droppable.difference(*turns))

    spare = context - count_tokens(all_but([]))
    reserved = min(max_tokens, spare // 2) if max_tokens else min(_DEFAULT_REPLY_TOKENS, spare // 4)

    def fits(turns: list[TurnIndexes]) -> bool:
        with suppress(ContextError):
            return count_tokens(all_but(turns)) + reserved <= context
        return False

    kept: list[TurnIndexes] = []
    for _ in range(_MAX_OVERSIZED_TURNS):
        first = bisect_left(range(len(older)), True, key=lambda at: fits(older[at:] + kept))
        kept += older[first:]
        if not first or fits([older[first - 1]]):
            break
        del older[first - 1 :]
    return all_but(kept)


def oldest_turn(messages: Sequence[Mapping[str, Any]]) -> list[int]:
    """What goes from a history with too many messages. An only turn loses just its first."""
    oldest, *later = turns_of(messages)
    return oldest if later else oldest[:1]


def older_half(messages: Sequence[Mapping[str, Any]]) -> list[int]:
    """What goes from an endless conversation once it is full.

    After a turn is dropped, all later ones miss the prefix cache and are prefilled again, which
    takes seconds. Dropping half at once spares most answers that wait.
    """
    turns = turns_of(messages)
    return list(chain(*turns[: len(turns) // 2]))


def oversized_message(
    messages: Sequence[Mapping[str, Any]], have_fitted: Collection[int], instruction_characters: int
) -> int | None:
    """The message to blame for a prompt that was too long even without its old turns.

    It is the longest that could not be dropped and is not known to `have_fitted` before. None is
    to blame if the instructions are longer.
    """
    cleared = {*have_fitted, *chain(*turns_of(messages)[:-1])}
    sizes = {
        index: len(message["content"]) + len(str(message.get("tool_calls", "")))
        for index, message in enumerate(messages)
        if index not in cleared
    }
    longest = max(sizes, key=sizes.__getitem__, default=None)
    return None if longest is None or sizes[longest] < instruction_characters else longest


def without(values: Iterable[T], indexes: Collection[int]) -> list[T]:
    dropped = set(indexes)
    return [value for index, value in enumerate(values) if index not in dropped]
