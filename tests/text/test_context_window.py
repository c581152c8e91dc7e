"""Which messages go when a conversation outgrows the context. Here a character is a token."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.errors import ContextError
from wakeful.text.context_window import messages_to_drop, turns_of, without


def message(role, size, **more):
    return {"role": role, "content": "x" * size, **more}


def size_of(messages):
    return sum(len(message["content"]) for message in messages)


def dropped_from(messages, context, max_tokens, counts=None):
    def count_tokens(dropped):
        size = size_of(without(messages, dropped))
        if counts is not None:
            counts.append(size)
        if size >= context:
            raise ContextError("too long")
        return size

    return messages_to_drop(messages, count_tokens, context, max_tokens)


ROLES = st.sampled_from(["user", "user", "assistant", "assistant", "system"])


@given(st.lists(st.builds(message, ROLES, st.integers(1, 9)), min_size=1, max_size=40), st.data())
def test_system_messages_and_the_last_turn_stay_and_only_as_much_goes_as_must(messages, data):
    older = turns_of(messages)[:-1]
    least = size_of(without(messages, [at for turn in older for at in turn]))
    context = least + data.draw(st.integers(24, 120))
    dropped = dropped_from(messages, context, max_tokens=5)
    gone = [turn for turn in older if turn[0] in dropped]
    assert dropped == [at for turn in gone for at in turn]
    assert gone == older[: len(gone)]
    assert size_of(without(messages, dropped)) + 5 <= context
    if gone:
        assert size_of(without(messages, dropped[: -len(gone[-1])])) + 5 > context


def test_a_call_goes_with_its_result_and_its_question():
    turn = [message("user", 5), message("assistant", 5, tool_calls=[{}]), message("tool", 5)]
    messages = [*turn, message("assistant", 5), message("user", 5), message("user", 5)]
    assert dropped_from(messages, 30, max_tokens=1) == [0, 1, 2, 3]


def test_a_turn_that_can_never_fit_takes_no_other_with_it():
    messages = [message("user", size) for size in (5, 500, 5, 95, 5, 5)]
    assert dropped_from(messages, 100, max_tokens=10) == [1, 3]


def test_a_large_max_tokens_leaves_half_of_the_room_to_the_conversation():
    messages = [message("system", 40), *[message("user", 10)] * 20]
    assert size_of(without(messages, dropped_from(messages, 150, max_tokens=9999))) == 100


@pytest.mark.parametrize("role", ["system", "user"])
def test_what_must_stay_and_does_not_fit_is_refused(role):
    with pytest.raises(ContextError):
        dropped_from([message("user", 5), message(role, 100)], 100, max_tokens=None)


@pytest.mark.parametrize(("size", "most"), [(1, 20), (5000, 250)])
def test_the_prompt_is_measured_only_a_few_times(size, most):
    messages, counts = [*[message("user", size)] * 4000, message("user", 1)], []
    assert dropped_from(messages, 2000, 10, counts)
    assert len(counts) <= most
