"""`wakeful chat`: one answer, or a conversation."""

import sys
from contextlib import closing, suppress
from dataclasses import replace

from wakeful.cli.commands import ChatCommand
from wakeful.cli.console import tell
from wakeful.cli.interrupts import die_on_termination
from wakeful.cli.opening import ModelOpener
from wakeful.cli.outputs import print_text, without_terminal_commands
from wakeful.cli.piped_text import piped_text
from wakeful.errors import OptionError
from wakeful.runtime.trace import tracing
from wakeful.system.streams import END_OF_INPUT_KEY
from wakeful.text.context_window import without
from wakeful.text.reply import Summary


def run(command: ChatCommand) -> None:
    prompt = command.prompt
    is_terminal = sys.stdin.isatty()
    piped = "" if is_terminal else piped_text()
    question = "\n\n".join(part for part in (prompt, piped) if part and part.strip())
    if not question and (prompt is not None or not is_terminal):
        raise OptionError("there is nothing to answer: give a prompt, or pipe text in")
    with tracing(command.trace):
        chat = _Chat(command)
        if question:
            chat.answer(question)
        else:
            chat.converse()


class _Chat:
    def __init__(self, command: ChatCommand) -> None:
        self._model = ModelOpener(command, command.placement).chat(
            command.model, command.placement.precision, command.context_length, command.draft_model
        )
        self._options = replace(command.options, drop_old_turns=True)
        self._shows_statistics = command.stats
        self._opening = [{"role": "system", "content": command.system}] if command.system else []
        self._messages = list(self._opening)

    def answer(self, question: str) -> None:
        asked = {"role": "user", "content": question}
        reply = self._model.chat([*self._messages, asked], self._options)
        answer = {"role": "assistant", "content": ""}
        self._messages += [asked, answer]
        with closing(reply):
            for piece in reply:
                answer["content"] += piece
                print_text(without_terminal_commands(piece))
        print_text("\n")
        if dropped := reply.summary().dropped_messages:
            self._messages = without(self._messages, dropped)
            tell(f"the context is full, so {len(dropped)} earlier messages are forgotten")
        if self._shows_statistics:
            tell(_statistics(reply.summary()))
        if self._options.json_schema is not None and reply.summary().finish_reason == "length":
            raise OptionError("the JSON was cut off by --max-tokens or by the context length")

    def converse(self) -> None:
        with suppress(ImportError):
            import readline  # noqa: F401  (gives input() editing and history)
        self._model.chat("Hello", self._options).close()  # refuses a bad option before any typing
        die_on_termination()  # here Ctrl-C only stops an answer
        tell(
            f"/clear starts again, Ctrl-C stops an answer, and /exit or {END_OF_INPUT_KEY} leaves."
        )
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
                tell(f"error: {error}; that message is left out")
            except KeyboardInterrupt:
                print_text("\n")


def _statistics(reply: Summary) -> str:
    def rate(value: float | None) -> str:
        return f" at {value:,.1f} tokens/s" if value else ""

    return (
        f"first token in {reply.first_token_seconds or 0:.3f} s; "
        f"prefill of {reply.prompt_tokens - reply.cached_tokens:,} tokens{rate(reply.prefill_rate)}"
        f" ({reply.cached_tokens:,} more cached); "
        f"decode of {reply.generated_tokens:,}{rate(reply.decode_rate)}; "
        f"on {', '.join(reply.devices)}" + (f", by {reply.model}" if reply.model else "")
    )
