"""Takes out the two parts of a text whose words are not said: reasoning, and code blocks.

Each is held back from its start, and is dropped only when its end comes. If the text ends first,
what was held is given out.
"""

import re
from dataclasses import dataclass

_THINK, _END_THINK = "<think>", "</think>"

_LINE_PARTS = re.compile(r"[^\n]*\n|[^\n]+")
_MAX_FENCE_LINE_CHARACTERS = 200
_INDENT = r"(?P<indent>[ \t>]*(?:(?:[-+*]|\d+[.)])[ \t]+)?)"  # with a quote's or an item's marks
# Tildes open a block only before a language's name. By themselves they are often a scene break,
# and two of those would enclose a scene.
_OPENING = re.compile(
    _INDENT + r"(?P<fence>`{3,}(?=[^`]*\Z)|~{3,}(?= ?[a-z][a-z\d+#-]*\s*\Z)).*\n", re.S
)
_UNDECIDED = re.compile(r"[ \t>]*(?:[-+*]|\d+[.)]?)?[ \t]*(?P<held>(?:`+|~+|(?:```|~~~).*)?)")
_MAX_EXTRA_INDENT = 3  # of a closing fence, as in CommonMark


class ReasoningFilter:
    """Reasoning is a closed <think> block that begins the text, as in a model's raw reply."""

    def __init__(self) -> None:
        self._held: list[str] | None = []  # None once the answer has begun
        self._tail = ""  # enough of the held text's end to find a tag that is cut in two
        self._is_open = False

    def add(self, piece: str, is_last: bool = False) -> str:
        if self._held is None:
            return piece
        self._held.append(piece)
        text = self._tail + piece
        if not self._is_open:
            text = text.lstrip()
            self._is_open = text.startswith(_THINK)
        if self._is_open and _END_THINK in text:
            self._held = None
            return text.partition(_END_THINK)[2]
        if is_last or not (self._is_open or _THINK.startswith(text)):
            held, self._held = self._held, None
            return "".join(held)
        self._tail = text[-len(_END_THINK) :]
        return ""


@dataclass
class _Block:
    indent: str
    fence: str
    lines: list[str]


class CodeBlockFilter:
    """A code block lies between two fences, each on a line of its own."""

    def __init__(self) -> None:
        self._block: _Block | None = None
        self._line: list[str] = []  # the parts that have come of a line that may be a fence
        self._given = 0  # characters of that line
        self._is_prose = False  # whether the line is known to be no fence

    def add(self, piece: str, is_last: bool = False) -> str:
        given = [self._take(part) for part in _LINE_PARTS.findall(piece)]
        if is_last:
            if self._line:
                given.append(self._take("\n"))
            if self._block:
                given += self._block.lines
        return "".join(given)

    def _take(self, part: str) -> str:
        """`part` is a line, or a piece of one."""
        if self._is_prose:
            self._is_prose = not part.endswith("\n")
            return part
        self._line.append(part)
        if not self._block:
            return self._outside_block()
        if not part.endswith("\n"):
            return ""
        line, self._line = "".join(self._line), []
        return self._inside_block(self._block, line)

    def _outside_block(self) -> str:
        line, given = "".join(self._line), self._given
        is_short = len(line) <= _MAX_FENCE_LINE_CHARACTERS
        if is_short and (undecided := _UNDECIDED.fullmatch(line)):
            self._given = undecided.start("held")
            return line[given : self._given]
        self._line, self._given = [], 0
        if is_short and (opening := _OPENING.fullmatch(line)):
            start = opening.start("fence")
            self._block = _Block(opening["indent"], opening["fence"], [line[start:]])
            return line[given:start]
        self._is_prose = not line.endswith("\n")
        return line[given:]

    def _inside_block(self, block: _Block, line: str) -> str:
        is_quoted = ">" in block.indent
        if is_quoted and not line.lstrip().startswith(">"):  # the quote has ended, unclosed
            self._block = None
            return "".join(block.lines) + self._take(line)
        content = line.lstrip(" \t>" if is_quoted else " \t")
        is_fence = content.startswith(block.fence) and not content.rstrip().strip(block.fence[0])
        if not is_fence or len(line) - len(content) > len(block.indent) + _MAX_EXTRA_INDENT:
            block.lines.append(line)
            return ""
        self._block = None
        # Another fence inside suggests that this one closes a later block, with prose between.
        is_doubtful = any(block.fence in inner for inner in block.lines[1:])
        return "".join(block.lines) + "\n" if is_doubtful else "\n\n"
