"""The daemon's language models as one `ChatModel`, for a Realtime conversation."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from wakeful.server.router import ChatRequest, ModelRouter
from wakeful.text.chat_model import AudioPrompt, Messages
from wakeful.text.options import ChatOptions
from wakeful.text.parts import ReplyPart
from wakeful.text.reply import Reply

_MAX_OPEN_REPLIES = 2


class RoutedChat:
    """A reply is made as it is read, on its reader's thread. Cancelling it ends any wait."""

    def __init__(self, router: ModelRouter, name: str) -> None:
        self._router, self.name = router, name
        self._changed = threading.Condition()
        self._is_speculative = True
        self._has_backpressure = False
        self._open_replies = 0

    def chat(
        self, messages: Messages, options: ChatOptions, audio: AudioPrompt | None = None
    ) -> Reply[str]:
        router, request = self._router, ChatRequest(self.name, messages, options, audio)
        request.on_cancel(self._notify)
        name, reply = "", Reply[str](())  # until a model has been chosen and has started

        def start() -> None:
            nonlocal name, reply
            name = router.choose(request).model
            if router.is_loaded(name) or self._wait(request, lambda: not self._is_speculative):
                reply = router.start(request, name, resources)

        def parts() -> Iterator[ReplyPart]:
            if not name:
                start()
            unread = reply.parts()
            while self._wait(request, lambda: not self._has_backpressure):
                with router.computing(name):  # for each part, since a reply may be left waiting
                    part = next(unread, None)
                if part is None:
                    return
                yield part

        with ExitStack() as resources:
            self._count_open(1)
            resources.callback(self._count_open, -1)
            # A slower start is left to `parts`, by when the reader has a reply that it can cancel.
            if self.is_resident:
                start()
            resources = resources.pop_all()  # it has not failed, so the reply closes them
        return Reply(
            parts(), lambda: replace(reply.summary(), model=name), request.cancel, resources.close
        )

    @property
    def is_resident(self) -> bool:
        """Whether the small model answers, whatever is asked."""
        router = self._router
        is_small = not router.heavy if self.name == "auto" else router.is_small(self.name)
        return is_small and bool(router.small)

    @property
    def is_congested(self) -> bool:
        """Whether replies have been cancelled faster than their threads could end."""
        return self._open_replies > _MAX_OPEN_REPLIES

    def wait_while_congested(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.is_congested)

    def set_speculative(self, is_speculative: bool) -> None:
        """The heavy model is not loaded for a reply that was begun before its turn had ended."""
        self._is_speculative = is_speculative
        self._notify()

    def set_backpressure(self, has_backpressure: bool) -> None:
        """While the client is behind with its reading, a reply goes no further."""
        if has_backpressure != self._has_backpressure:
            self._has_backpressure = has_backpressure
            self._notify()

    def _count_open(self, change: int) -> None:
        with self._changed:
            self._open_replies += change
            self._changed.notify_all()

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _wait(self, request: ChatRequest, condition: Callable[[], bool]) -> bool:
        """False if the request has been cancelled."""
        with self._changed:
            self._changed.wait_for(lambda: request.is_cancelled or condition())
        return not request.is_cancelled
