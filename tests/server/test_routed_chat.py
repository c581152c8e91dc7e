"""A conversation's replies: what ends their waits, and when the heavy model is loaded."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager

import pytest

from wakeful.runtime.precedence import Precedence
from wakeful.server.routed_chat import RoutedChat
from wakeful.server.router import ModelRouter
from wakeful.text.options import ChatOptions
from wakeful.text.reply import Reply


class Model:
    """Stands for the small model or the heavy one."""

    name = "heavy"

    def __init__(self):
        self.devices = []

    @contextmanager
    def in_use(self, _):
        self.devices = ["cpu"]
        yield self

    def chat(self, messages, options, audio):
        return Reply("ab")


@pytest.mark.parametrize("is_cancelled", [True, False])
@pytest.mark.parametrize("name", ["heavy", "small"])
def test_a_reply_waits_until_it_is_wanted_and_has_room_or_is_cancelled(name, is_cancelled):
    router = ModelRouter(Precedence(), "small", heavy := Model())
    router.small, chat = Model(), RoutedChat(router, name)
    chat.set_backpressure(name == "small")
    with ThreadPoolExecutor(1) as pool, closing(chat.chat("Hello", ChatOptions())) as reply:
        reading = pool.submit(list, reply)
        assert wait([reading], 0.1).not_done and not heavy.devices
        if is_cancelled:
            reply.cancel()
        else:
            chat.set_speculative(False)
            chat.set_backpressure(False)
        assert reading.result(30) == ([] if is_cancelled else ["a", "b"])
    assert bool(heavy.devices) == (name == "heavy" and not is_cancelled)
