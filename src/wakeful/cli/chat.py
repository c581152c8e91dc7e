"""`wakeful chat`: one answer, or a conversation."""

import signal
import sys
import threading
import unicodedata
from contextlib import closing, suppress
from typing import Any

from wakeful import defaults
from wakeful.cli.console import tell
from wakeful.cli.encodings import decode_text
from wakeful.cli.outputs import print_text, without_terminal_commands
from wakeful.cli.remote import connection_for
from wakeful.errors import OptionError

_MAX_PIPED_BYTES = 16 << 20
_QUIET_SECONDS = 5  # a pipe that nobody closes would otherwise look like a hang
_LOADING = (
    "device",
    "decode_device",
    "precision",
    "threads",
    "context_length",
    "draft_model",
)

Message = dict[str, str]


def run(flags: dict[str, Any]) -> None:
    prompt, system, stats = flags.pop("prompt"), flags.pop("system"), flags.pop("stats")
    is_terminal = sys.stdin is not None and sys.stdin.isatty()
    piped = "" if is_terminal else _piped_text()
    question = "\n\n".join(part for part in (prompt, piped) if part and part.strip())
    if not question and (prompt is not None or not is_terminal):
        raise OptionError("there is nothing to answer: give a prompt, or pipe text in")
    mind = _open(flags)
    chat = _Chat(mind, flags, [{"role": "system", "content": system}] if system else [], stats)
    if question:
        chat.answer(question)
    else:
        chat.converse()


def _open(flags: dict[str, Any]) -> Any:
    """Ours or a daemon's. It leaves only the options of a reply in `flags`."""
    connection, model, folder = connection_for(flags), flags.pop("model"), flags.pop("model_dir")
    loading = {name: flags.pop(name) for name in _LOADING}
    if connection:
        from wakeful.client.models import RemoteLanguageModel

        return RemoteLanguageModel(connection, model)
    from wakeful.api.language_model import LanguageModel

    return LanguageModel(model or defaults.LANGUAGE_MODEL, **loading, download_dir=folder)


def _piped_text() -> str:
    notice = threading.Timer(_QUIET_SECONDS, tell, ["waiting for piped text to end"])
    notice.start()
    try:
        data = sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1) if sys.stdin else b""
    except OSError as error:
        raise OptionError(f"cannot read standard input: {error.strerror}") from error
    finally:
        notice.cancel()
    if len(data) > _MAX_PIPED_BYTES:
        raise OptionError(f"the piped text is larger than {_MAX_PIPED_BYTES >> 20} MB")
    return unicodedata.normalize("NFC", decode_text(data, "the piped text")).strip("\n\x1a\ufeff")


class _Chat:
    def __init__(
        self, mind: Any, options: dict[str, Any], opening: list[Message], stats: bool
    ) -> None:
        self._mind, self._options, self._stats = mind, options, stats
        self._opening, self._messages = opening, list(opening)

    def answer(self, question: str) -> None:
        asked = {"role": "user", "content": question}
        reply = self._mind.chat([*self._messages, asked], **self._options)
        answer = {"role": "assistant", "content": ""}
        self._messages += [asked, answer]
        with closing(reply):
            for piece in reply:
                answer["content"] += piece
                print_text(without_terminal_commands(piece))
        print_text("\n")
        if self._stats:
            tell(_statistics(reply))

    def converse(self) -> None:
        with suppress(ImportError):
            import readline  # noqa: F401  (gives input() editing and history)
        self._mind.chat("Hello", **self._options).close()  # refuses a bad option before any typing
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # elsewhere it acts as Ctrl-C
        tell("/clear starts again, Ctrl-C stops an answer, and /exit or Ctrl-D leaves.")
        while True:
            try:
                line = input("> ").strip()
            except EOFError:
                return print_text("\n")
            if line == "/exit":
                return None
            try:
                if line == "/clear":
                    self._messages = list(self._opening)
                elif line:
                    self.answer(line)
            except OptionError as error:
                tell(f"error: {error}; that message is left out, and /clear starts again")
            except KeyboardInterrupt:
                print_text("\n")


def _statistics(reply: Any) -> str:
    def rate(value: float | None) -> str:
        return f" at {value:,.1f} tokens/s" if value else ""

    return (
        f"first token in {reply.first_token_seconds or 0:.3f} s; "
        f"prefill of {reply.prompt_tokens - reply.cached_tokens:,} tokens{rate(reply.prefill_rate)}"
        f" ({reply.cached_tokens:,} more cached); "
        f"decode of {reply.generated_tokens:,}{rate(reply.decode_rate)}; "
        f"on {', '.join(reply.devices)}"
        + (f", by {reply.model}" if hasattr(reply, "model") else "")
    )
