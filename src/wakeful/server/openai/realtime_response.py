"""One answer of a conversation, as the events of a Realtime response."""

import base64
from typing import Any

from wakeful.assistant.events import AnswerAudio
from wakeful.audio.pcm import PcmWriter
from wakeful.server.openai.realtime_items import ConversationItems, Item, Post, new_id
from wakeful.server.openai.realtime_settings import ResponseSettings
from wakeful.text.parts import CallPiece
from wakeful.text.reply import Summary

AUDIO_DELTA = "response.output_audio.delta"
_DELTA_BYTES = 24_000  # half a second of PCM
_ENDINGS = {
    "interrupted": {"type": "cancelled", "reason": "turn_detected"},
    "cancelled": {"type": "cancelled", "reason": "client_cancelled"},
    "length": {"type": "incomplete", "reason": "max_output_tokens"},
}


def _usage(summary: Summary) -> dict[str, Any]:
    """Only the language model's tokens are counted, and it reads and writes text."""
    read, written = summary.prompt_tokens, summary.generated_tokens
    cached = {"text_tokens": summary.cached_tokens, "audio_tokens": 0}
    details = {"cached_tokens": summary.cached_tokens, "cached_tokens_details": cached}
    return {
        "total_tokens": read + written,
        "input_tokens": read,
        "output_tokens": written,
        "input_token_details": {"text_tokens": read, "audio_tokens": 0, **details},
        "output_token_details": {"text_tokens": written, "audio_tokens": 0},
    }


class RealtimeResponse:
    """Its items are `done` only when it ends. A client that answers a call at once would
    otherwise ask for the next response while this one is still under way."""

    def __init__(
        self, key: str, settings: ResponseSettings, items: ConversationItems, post: Post
    ) -> None:
        """`key` is the answer's id in the history."""
        self.id = new_id("resp")
        self.is_silenced = False  # once the client has been told that speech has started
        self.error: dict[str, Any] | None = None
        self._key, self._settings, self._items, self._post = key, settings, items, post
        self._is_spoken = settings.modality == "audio"
        self._text_field = "transcript" if self._is_spoken else "text"
        self._stream = "output_audio_transcript" if self._is_spoken else "output_text"
        self._output: list[Item] = []
        self._message: Item | None = None
        self._whole_calls: set[str] = set()
        self._writer: PcmWriter | None = None
        self._post("response.created", response=self._to_json("in_progress"))

    def add_text(self, text: str) -> None:
        if self._message or text.strip():
            message = self._open_message()
            message["content"][0][self._text_field] += text
            self._post(f"response.{self._stream}.delta", delta=text, **self._ids(message))

    def add_audio(self, audio: AnswerAudio) -> None:
        format = self._settings.format
        if not self._writer:
            self._writer = PcmWriter(format.encoding, format.default_rate)
        self._post_audio(self._writer.convert(audio.samples, audio.rate))

    def add_call(self, piece: CallPiece) -> None:
        call = next((item for item in self._output if item.get("call_id") == piece.id), None)
        if not call:
            fields = {"name": piece.name, "call_id": piece.id, "arguments": ""}
            call = self._open({"type": "function_call", **fields})
        if piece.arguments:
            call["arguments"] += piece.arguments
            delta = {"delta": piece.arguments, **self._ids(call)}
            self._post("response.function_call_arguments.delta", **delta)
        if piece.is_last:
            self._whole_calls.add(piece.id)

    def finish(self, summary: Summary) -> None:
        details: dict[str, Any] | None = _ENDINGS.get(summary.finish_reason or "")
        if summary.finish_reason == "failed":
            details = {"type": "failed", "error": self.error}
        if self._writer and not (details and details["type"] == "cancelled"):
            self._post_audio(self._writer.flush())
        if not (self._output or details):
            self._open_message()
        for index, item in enumerate(self._output):
            if item is self._message:
                item["status"] = "incomplete" if details else "completed"
                self._close_message(item)
            elif item["call_id"] in self._whole_calls:
                item["status"] = "completed"
                call = {"name": item["name"], "arguments": item["arguments"], **self._ids(item)}
                self._post("response.function_call_arguments.done", **call)
            else:
                item["status"] = "incomplete"
            ids = {"response_id": self.id, "output_index": index}
            self._post("response.output_item.done", item=item, **ids)
            self._items.post("done", item)
        response = self._to_json(details["type"] if details else "completed")
        response |= {"status_details": details, "usage": _usage(summary)}
        self._post("response.done", response=response)

    def _to_json(self, status: str) -> dict[str, Any]:
        head = {"id": self.id, "object": "realtime.response", "status": status}
        rest = {"status_details": None, "usage": None, "metadata": self._settings.metadata}
        return head | {"output": self._output} | rest | self._settings.to_json()

    def _ids(self, item: Item) -> dict[str, Any]:
        ids = {"response_id": self.id, "item_id": item["id"]}
        ids["output_index"] = self._output.index(item)
        return ids | ({"call_id": item["call_id"]} if "call_id" in item else {"content_index": 0})

    def _open(self, fields: Item) -> Item:
        item = {"id": new_id("item"), "object": "realtime.item", "status": "in_progress", **fields}
        ids = {"response_id": self.id, "output_index": len(self._output)}
        self._output.append(item)
        self._post("response.output_item.added", item=item, **ids)
        self._items.announce(item, self._key)
        return item

    def _open_message(self) -> Item:
        if not self._message:
            self._message = self._open({"type": "message", "role": "assistant", "content": []})
            kind = self._settings.modality
            self._message["content"].append({"type": f"output_{kind}", self._text_field: ""})
            part = {"type": kind, self._text_field: ""}
            self._post("response.content_part.added", part=part, **self._ids(self._message))
        return self._message

    def _close_message(self, item: Item) -> None:
        ids, words = self._ids(item), {self._text_field: item["content"][0][self._text_field]}
        if self._is_spoken:
            self._post("response.output_audio.done", **ids)
        self._post(f"response.{self._stream}.done", **words, **ids)
        part = {"type": self._settings.modality, **words}
        self._post("response.content_part.done", part=part, **ids)

    def _post_audio(self, data: bytes) -> None:
        for start in range(0, len(data), _DELTA_BYTES):
            delta = base64.b64encode(data[start : start + _DELTA_BYTES]).decode()
            self._post(AUDIO_DELTA, delta=delta, **self._ids(self._open_message()))
