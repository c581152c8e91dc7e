"""The daemon's language models as one `ChatModel`, for a conversation that is held in it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace

from wakeful.runtime.precedence import Rank
from wakeful.server.router import ChatRequest, ModelRouter
from wakeful.text.chat_model import AudioPrompt, Messages
from wakeful.text.options import ChatOptions
from wakeful.text.parts import ReplyPart
from wakeful.text.reply import Reply, Summary

_MAX_OPEN_REPLIES = 2


class RoutedChat:
    """A reply is made as it is read, on its reader's thread. Cancelling it ends any wait."""

    def __init__(self, router: ModelRouter, name: str) -> None:
        self.router, self.name = router, name
        self._changed = threading.Condition()
        self._is_wanted = False
        self._is_held_up = False
        self._open = 0  # replies that have not been closed

    def chat(
        self, messages: Messages, options: ChatOptions, audio: AudioPrompt | None = None
    ) -> Reply[str]:
        request = ChatRequest(self.name, messages, options, audio)
        with ExitStack() as on_failure:
            self._count(1)
            on_failure.callback(self._count, -1)
            routing = _Routing(self, request)
            routing.resources.push(on_failure.pop_all())
        return Reply(routing.parts(), routing.summary, request.cancel, routing.resources.close)

    @property
    def is_crowded(self) -> bool:
        """Whether replies have been cancelled faster than their threads could end."""
        return self._open > _MAX_OPEN_REPLIES

    def wait_until_uncrowded(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.is_crowded)

    def _count(self, change: int) -> None:
        with self._changed:
            self._open += change
            self._changed.notify_all()

    @property
    def is_resident(self) -> bool:
        """Whether the small model answers, whatever is asked."""
        is_choice = self.name == "auto" and self.router.heavy
        return (
            bool(self.router.small)
            and not is_choice
            and self.name in ("auto", self.router.names[0])
        )

    def set_wanted(self, is_wanted: bool) -> None:
        """Until a reply is wanted it is a guess, for which the heavy model is not loaded."""
        self._is_wanted = is_wanted
        self.wake()

    def hold_up(self, is_held_up: bool) -> None:
        """While the client is behind with its reading, a reply goes no further."""
        if is_held_up != self._is_held_up:
            self._is_held_up = is_held_up
            self.wake()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wait_until_wanted(self, request: ChatRequest) -> bool:
        return self._wait(request, lambda: self._is_wanted)

    def wait_for_room(self, request: ChatRequest) -> bool:
        return self._wait(request, lambda: not self._is_held_up)

    def _wait(self, request: ChatRequest, condition: Callable[[], bool]) -> bool:
        """False if the request has been cancelled."""
        with self._changed:
            self._changed.wait_for(lambda: request.is_cancelled or condition())
        return not request.is_cancelled


class _Routing:
    """Takes one request to the model that is to answer it."""

    def __init__(self, chat: RoutedChat, request: ChatRequest) -> None:
        self._chat, self._router, self._request = chat, chat.router, request
        self.resources = ExitStack()
        self._reply: Reply[str] | None = None
        self._name = ""
        request.on_cancel(chat.wake)
        # Anything slower is left to `parts`, by when the reader has the means to cancel it.
        if chat.is_resident:
            self._start(self._router.names[0])

    def parts(self) -> Iterator[ReplyPart]:
        if not self._reply:
            self._start(self._router.choose(self._request).model)
        parts = self._reply.parts() if self._reply else iter(())
        precedence = self._router.precedence
        while self._chat.wait_for_room(self._request):
            # Long files give way only while it computes, since a reply may be left waiting.
            with precedence.holding(Rank.REPLY) if self._is_small else nullcontext():
                part = next(parts, None)
            if part is None:
                return
            yield part

    def summary(self) -> Summary:
        return replace(self._reply.summary() if self._reply else Summary(), model=self._name)

    @property
    def _is_small(self) -> bool:
        return bool(self._router.small) and self._name == self._router.names[0]

    def _start(self, name: str) -> None:
        self._name, request, router = name, self._request, self._router
        if router.small and self._is_small:
            reply = router.small.chat(request.messages, request.options, request.audio)
            self._reply = self.resources.enter_context(closing(reply))
        elif (router.heavy and router.heavy.devices) or self._chat.wait_until_wanted(request):
            self._reply = router.start(request, name, self.resources)
        if self._reply:
            request.on_cancel(self._reply.cancel)
