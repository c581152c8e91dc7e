"""Takes out of text, as it is written, all that is not to be said.

The result is the same however the text is cut into pieces: the end of what has come is held back
for as long as it could be the start of some markup.
"""

import re

_MAX_MARKUP_CHARACTERS = 2000  # what has not closed by then is taken for words
_HIDDEN = {f"<{name}>": f"</{name}>" for name in ("think", "tool_call", "tool_response")} | {
    f"<|{name}_start|>": f"<|{name}_end|>" for name in ("tool_call", "tool_response")
}
_EMOJI = "\U0001f000-\U0001faff\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\ufe0f\u20e3"
_ADDRESS = r"(?:[^()\n]|\([^()\n]*\))*"  # it may have brackets of its own

_UNDECIDED = re.compile(
    rf"""(?<=\n)[-+*_=~`>#|:•\ \t\r]+  # what may be a line's marker
    | </?(?:[a-zA-Z|][^<>\n]*)?
    | \](?:\({_ADDRESS}(?:\([^()\n]*)?)?
    | \b(?:h|ht|htt|https?(?::/?|://[^\s<>]*)?)
    | [!*\\] | [_`~]+""",
    re.VERBOSE,
)
_FENCE = re.compile("`{3,}|~{3,}")
_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\n)[-+*_=#|: \t\r]+(?=\n|\Z)", ""),  # a rule, or the line under a heading
        (r"(?<=\n)(?:[ \t]*(?:#+[ \t]|[-+*•][ \t]|\|))+", "\n"),  # a heading, an item or a row
        (r"(?<=\n)[ \t]*>[> \t]*(?:[-+*][ \t])?", ""),  # a quotation
        (r"<(?=https?://)[^<>\s]*>", ""),
        (r"<br\s*/?>|</(?:p|li|div|h\d)>", "\n\n"),
        (r"""</?[a-zA-Z|][\w|:-]*(?: +[\w:-]+=(?:"[^"<>\n]*"|[^\s<>]+))* */?>""", ""),
        (rf"\]\({_ADDRESS}\)", ""),
        (r"\bhttps?://[^\s<>]*[^\s<>.,;:!?)*_`\"']", ""),
        (r"(?<= )\*(?= )|(?<=\d)\*(?=\d)", "*"),  # a product
        (r"(?<=[^\W_])_+(?=[^\W_])", " "),
        (r"\|", ","),
        (r"!(?=\[)|~~|[*_`\[\]]|\\(?=\W)", ""),
        (rf"[{_EMOJI}\U000e0020-\U000e007f]|(?<=[{_EMOJI}])\u200d", ""),
        (r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff]", ""),
    )
]


class MarkupFilter:
    """It drops Markdown's marks, code blocks, addresses, tags, emoji, reasoning and tool calls."""

    def __init__(self) -> None:
        self._text = "\n"  # the last character that was read, and then those that are held back
        self._closing: str | None = None  # of the hidden part that is open

    def add(self, piece: str, is_last: bool = False) -> str:
        text, at, words = self._text + piece, 1, []
        while at < len(text):
            if self._closing:
                if (found := text.find(self._closing, at)) < 0:
                    at = max(at, len(text) - len(self._closing))
                    break
                at, self._closing = found + len(self._closing), None
                continue
            end = at + _MAX_MARKUP_CHARACTERS
            if not is_last and len(text) < end and _UNDECIDED.fullmatch(text, at):
                break
            said, at = self._read(text, at, end)
            words.append(said)
        self._text = text[at - 1 :]
        return "".join(words)

    def _read(self, text: str, at: int, end: int) -> tuple[str, int]:
        """What to say for the markup or the character at `at`, and where that ends."""
        if fence := _FENCE.match(text, at, end):
            self._closing = fence[0]
            return "\n", fence.end()
        for opening, closing in _HIDDEN.items():
            if text.startswith(opening, at):
                self._closing = closing
                return " ", at + len(opening)
        for pattern, replacement in _REPLACEMENTS:
            if markup := pattern.match(text, at, end):
                return replacement, markup.end()
        return text[at], at + 1
