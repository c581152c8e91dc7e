"""Takes the markup out of text as it is written. It loses no word, and joins no two.

The result is the same however the text is cut into pieces: the end of what has come is held back
for as long as it could be the start of some markup.
"""

import html
import re
import unicodedata

from wakeful.voice.html_tags import LINE_BREAK, TAG, UNDECIDED_TAG
from wakeful.voice.unspoken import CodeBlockFilter, ReasoningFilter

_MAX_MARKUP_CHARACTERS = 2000  # what has not closed by then is taken for words
_MARK = "\0"  # stands where a mark was taken out, until `_Separator` has seen what is beside it

_EMOJI = "\U0001f000-\U0001faff\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\ufe0f\u20e3"
_CONTROLS = r"\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff"
_ADDRESS = r"(?:[^()<>\s]|\([^()<>\s]*\))*"  # it may have brackets of its own
_BEFORE_NUMBER = r"[-+−~$€£¥.]{0,2}"
_BEFORE_IMAGE = r"(?<=[\s\[(|>])"

_UNDECIDED_LINE_START = re.compile(
    rf"[-+*_=~#|:•\ \t\r]+ | >\ ?{_BEFORE_NUMBER} | >\ \d{{1,2}}[.)]?", re.VERBOSE
)
_UNDECIDED = re.compile(
    rf"""<[^<>\s]* | </?[^\W\d][\w\ +'-]*  # words in angle brackets
    | \](?:\({_ADDRESS}(?:\([^()<>\s]*|\ (?:"[^"\n]*"?)?)?)?  # a link's target
    | \b(?:h|ht|htt|https?(?::/?/?)?)
    | &\#?\w* | {_BEFORE_IMAGE}! | [\\\[] | [-=]+ | [*`~<>]+""",
    re.VERBOSE,
)

_RULE = re.compile(r"[-+*_=~#|: \t\r]+(?=\n|\Z)")  # or the line under a heading, or a scene break
_LINE_MARK = re.compile(r"#+[ \t]|[-+*•][ \t]|\|")  # of a heading, an item or a row
_MORE_THAN = re.compile(rf">(?:=|{_BEFORE_NUMBER}\d)")
_QUOTE_OR_MORE_THAN = re.compile(rf"> (?!\d{{1,2}}[.)] ){_BEFORE_NUMBER}\d")

# Without a slash, a dot or the like it is no address, as in "table[row](twice)".
_LINK_TARGET = re.compile(rf'\]\((?=[^\s)]*[/.#:])(?=[^\s)]*[a-zA-Z#]){_ADDRESS}(?: "[^"\n]*")?\)')
_OPENING_ANGLE = re.compile(
    r"""</?(?=\w+> | [^\W\d][^<>\s]*(?<![-=])>)  # before a word or an address
    | (?<!\w)</?(?=[^\W\d][\w\ +'-]*(?<![\ -])>)  # or a phrase, but not in "a<b and c>d"
    """,
    re.VERBOSE,
)
_ENTITY = re.compile(r"&(?:[a-zA-Z]\w{1,30}|#\d{1,7}|#x[\da-fA-F]{1,6});")
_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<\|\w+\|>", _MARK),  # a language model's special token
        (r"<!--|<[-=]+>|<-+(?=\s)|[-=]+>|<<+|>>+", _MARK),  # arrows and the like
        (r"\bhttps?://(?=\w)", _MARK),
        (r"(?<= )\*\*?(?= )|(?<=[\d)])\*\*?(?=[\d(])", r"\g<0>"),  # a product, or a power
        (r"\|", f",{_MARK}"),
        (rf"{_BEFORE_IMAGE}!(?=\[)|~~+|\*+|_|\\(?=[\W_])", _MARK),
        (rf"(?!\w)[{_EMOJI}\U000e0020-\U000e007f]|(?<=[{_EMOJI}])\u200d|[{_CONTROLS}]", _MARK),
    )
]
_BACKTICKS, _OPENING_BRACKET = re.compile("`+"), re.compile(r"\[\^?")
_PLAIN = re.compile(r"(?!h)[^\W_]+")  # an h may begin an address


class MarkupFilter:
    """It drops Markdown's marks, HTML's tags, emoji, closed code blocks and opening reasoning.

    The signs < and > are left only where they compare, and the voice has the words for them.
    """

    def __init__(self) -> None:
        self._stages = ReasoningFilter(), CodeBlockFilter(), _MarkFinder()
        self._separator = _Separator()

    def add(self, piece: str, is_last: bool = False) -> str:
        for stage in self._stages:
            piece = stage.add(piece, is_last)
        return self._separator.add(piece)


class _MarkFinder:
    """It puts `_MARK` in place of each mark."""

    def __init__(self) -> None:
        self._text = "\n"  # the last character that was read, and then those that are held back
        self._quote_depth = self._open_brackets = 0
        self._start_line()

    def _start_line(self) -> None:
        self._is_line_start = True  # until the line has more than a quote's or an item's marks
        self._quote_depth_above, self._quote_depth = self._quote_depth, 0
        self._is_in_code = self._is_in_angles = False

    def add(self, piece: str, is_last: bool) -> str:
        text, at, read = self._text + piece, 1, []
        while at < len(text):
            end = at + _MAX_MARKUP_CHARACTERS
            if not is_last and len(text) < end and self._is_undecided(text, at):
                break
            said, at = self._read(text, at, end)
            read.append(said)
        self._text = text[at - 1 :]
        return "".join(read)

    def _is_undecided(self, text: str, at: int) -> bool:
        return bool(
            (self._is_line_start and _UNDECIDED_LINE_START.fullmatch(text, at))
            or (not self._is_in_code and UNDECIDED_TAG.fullmatch(text, at))
            or _UNDECIDED.fullmatch(text, at)
        )

    def _read(self, text: str, at: int, end: int) -> tuple[str, int]:
        """What to say for the markup or the characters at `at`, and where those end."""
        if text[at] == "\n":
            self._start_line()
            return "\n", at + 1
        if self._is_line_start and (found := self._read_line_start(text, at, end)):
            return found
        self._is_line_start = False
        if plain := _PLAIN.match(text, at, end):
            return plain[0], plain.end()
        if found := self._read_enclosing(text, at, end):
            return found
        if entity := _ENTITY.match(text, at, end):
            return html.unescape(entity[0]) or _MARK, entity.end()
        for pattern, replacement in _REPLACEMENTS:
            if markup := pattern.match(text, at, end):
                return markup.expand(replacement), markup.end()
        return text[at], at + 1

    def _read_line_start(self, text: str, at: int, end: int) -> tuple[str, int] | None:
        if rule := _RULE.match(text, at, end):
            return "", rule.end()
        if mark := _LINE_MARK.match(text, at, end):
            return "\n", mark.end()
        if text[at] in " \t":
            return " ", at + 1
        if text[at] != ">" or _MORE_THAN.match(text, at, end):
            return None
        continues_quote = self._quote_depth < self._quote_depth_above
        if not continues_quote and _QUOTE_OR_MORE_THAN.match(text, at, end):
            return None
        self._quote_depth += 1
        return "", at + 1

    def _read_enclosing(self, text: str, at: int, end: int) -> tuple[str, int] | None:
        """Backticks and brackets. Inside inline code, there are no tags and no links."""
        if backticks := _BACKTICKS.match(text, at, end):
            self._is_in_code = not self._is_in_code
            return _MARK, backticks.end()
        if bracket := _OPENING_BRACKET.match(text, at, end):
            self._open_brackets += 1
            return _MARK, bracket.end()
        if text[at] == "]":
            may_link = self._open_brackets and not self._is_in_code
            self._open_brackets = max(0, self._open_brackets - 1)
            target = may_link and _LINK_TARGET.match(text, at, end)
            return _MARK, target.end() if target else at + 1
        if not self._is_in_code and (tag := TAG.match(text, at, end)):
            return "\n\n" if LINE_BREAK.match(tag[0]) else _MARK, tag.end()
        if angle := _OPENING_ANGLE.match(text, at, end):
            self._is_in_angles = True
            return _MARK, angle.end()
        if self._is_in_angles and text[at] == ">":
            self._is_in_angles = False
            return _MARK, at + 1
        return None


class _Separator:
    """It drops each `_MARK`, and keeps apart the words or numbers that were on either side."""

    _JOINING = "", ".", ",", ":", "!", "?"  # as in 1.5, 1,000 and 10:30, or read as a word

    def __init__(self) -> None:
        self._last = ""  # the last letter or digit
        self._between = ""  # the start of what has come since, with single spaces
        self._has_mark = False

    def add(self, text: str) -> str:
        given = []
        for character in text:
            if character == _MARK:
                self._has_mark = True
                continue
            if character.isalnum() or unicodedata.category(character).startswith("M"):
                if self._has_mark and self._last:
                    given.append(self._separator_before(character))
                self._last, self._between, self._has_mark = character, "", False
            elif len(self._between) < 2 and not (character == " " == self._between):
                self._between += character
            given.append(character)
        return "".join(given)

    def _separator_before(self, character: str) -> str:
        if self._between in ("", " ") and self._last.isdigit() and character.isdigit():
            # In German "300 200" is one number, and a comma's pause leaves "1990, 3" heard as 1993.
            return "; "
        return " " if self._between in self._JOINING else ""
