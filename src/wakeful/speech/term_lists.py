"""Vocabulary files, as people type them and as spreadsheets save them."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from wakeful.errors import OptionError, warn
from wakeful.speech.options import MAX_TERM_CHARACTERS, MAX_TERMS
from wakeful.text_files import read_text

_MAX_FILE_BYTES = 32 << 20
_MAX_WARNINGS = 5
_MAX_LIKELY_WORDS = 7
_FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".md", ".lst", ".list")

# Invisible characters that editors leave in a file, and emoji.
_UNSPOKEN = re.compile(
    r"[\x1a\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
    r"|[\u2600-\u27bf\U0001f300-\U0001faff][\ufe0f\u200d]*"
)
_NO_TERMS = re.compile(r"#|//|[^,;\t]*[:：][,;\s]*$")  # a note, or a heading
_LIST_MARKER = re.compile(
    r"""(?:
        [-*+>](?=\s) | -(?=[^\W\d]) | [•◦▪■●○‣⁃·・–—①-⑳\uf0b7]  # the last is Word's bullet
        | \[[ xX]?\](?=\s)
        | [(（]?\d{1,6}[)）] | \d{1,6}[.．、:](?!\d) | \d{1,6}\ [-–](?=\s) | \(?[a-zA-Z]\)(?=\s)
    )\s*""",
    re.VERBOSE,
)
_SEPARATORS = ",;\t|，、；｜،؛"
_CELL = re.compile(  # in straight quotes, in curly ones, or bare
    rf"""\ *(?:"((?:[^"]|"")*)"|[“„]([^”“]*)[”“])(?=\ *(?:[{_SEPARATORS}\#]|$))
    | ([^{_SEPARATORS}]+)""",
    re.VERBOSE,
)
_NOTE = re.compile(r"(?:^|\s)(?:#(?!\d)|//)")  # not in "C#" or "Studio #5"
_EMPHASIS = re.compile(r"(\*+|_+|`)(.+?)\1")
# Signs of another format, such as HTML, JSON or columns. Its marks would be taken as text.
_OTHER_FORMAT = re.compile(r"</|\[| / | {3}|^['‘«「].*['’»」]$")
# These may set off a remark, a pronunciation or a correction, and there is no telling which.
_UNCLEAR = re.compile(r":\s|：|\s[-–—]\s|->|=>?|→|(?:\s\(|（)([^)）]*)[)）]?")


def names_a_file(vocabulary: object) -> bool:
    """Whether a Python caller means a file. Any other text is terms with commas between."""
    if isinstance(vocabulary, str) and "," not in vocabulary:
        if vocabulary.lower().endswith(_FILE_SUFFIXES):
            return True
        if os.path.isfile(vocabulary):  # noqa: PTH113 (this one never raises)
            warn(f"the vocabulary {vocabulary!r} is taken as a term; for the file, pass a Path")
    return isinstance(vocabulary, os.PathLike)


def read_terms(path: Path) -> list[str]:
    source = f"the vocabulary {path}"
    text = read_text(path, source, _MAX_FILE_BYTES)
    if text.startswith("{\\rtf"):
        raise OptionError(f"{source} is rich text; save it as plain text")
    if not (terms := parse_terms(text, source)):
        warn(f"{source} holds no terms")
    elif path.suffix.lower() in (".csv", ".tsv") and len(terms) > len(text.splitlines()) > 1:
        warn(f"{source} has several columns; every cell is taken as a term, headings too")
    return terms


def parse_terms(text: str, source: str) -> list[str]:
    terms: list[str] = []
    doubts: list[str] = []
    lines = unicodedata.normalize("NFC", _UNSPOKEN.sub("", text)).splitlines()
    for number, line in enumerate(lines, 1):
        found, is_clear = _terms_in(line)
        if any(len(term) > MAX_TERM_CHARACTERS for term in found):
            raise OptionError(
                f"{source}, line {number}: a term may be at most {MAX_TERM_CHARACTERS} characters "
                "long; put commas between terms, and # before a note"
            )
        if not is_clear:
            doubts.append(
                f"{source}, line {number}, is read as {', '.join(map(repr, found[:9]))}; "
                "put commas between terms, # before a note, or quotes around a whole term"
            )
        terms += found
        if len(terms) > MAX_TERMS:
            raise OptionError(f"{source}, line {number}: it may hold at most {MAX_TERMS} terms")
    for doubt in doubts[:_MAX_WARNINGS]:
        warn(doubt)
    if len(doubts) > _MAX_WARNINGS:
        warn(f"{source} has {len(doubts) - _MAX_WARNINGS} more such lines")
    return terms


def _terms_in(line: str) -> tuple[list[str], bool]:
    """A line's terms, and whether it is clear that they are what was meant."""
    line = line.strip()
    if _NO_TERMS.match(line):
        return [], True
    while marker := _LIST_MARKER.match(line):
        line = line[marker.end() :]
    terms: list[str] = []
    unquoted = re.sub(r'"[^"]*"', "", _NOTE.split(line)[0]).strip(",;\t ")
    # A spreadsheet that separates with one of the others does not quote a comma.
    is_clear = not ("," in unquoted and re.search("[;\t]", unquoted))
    for cell, is_quoted in _cells(line):
        parts = [cell] if is_quoted else [part or "" for part in _UNCLEAR.split(cell)]
        found = [" ".join(part.split()) for part in parts if any(map(str.isalnum, part))]
        is_long = any(term.count(" ") >= _MAX_LIKELY_WORDS for term in found)
        if found and not is_quoted and (len(parts) > 1 or is_long or _OTHER_FORMAT.search(cell)):
            is_clear = False
        terms += found
        if len(terms) > MAX_TERMS + 1:  # it will be refused
            break
    is_numbered_row = len(terms) > 1 and terms[0].isdigit()
    return terms[is_numbered_row:], is_clear


def _cells(line: str) -> Iterator[tuple[str, bool]]:
    """What lies between the separators, up to any note, and whether it is in quotes."""
    for match in _CELL.finditer(line):
        if (plain := match[3]) is None:
            yield (match[1] or match[2] or "").replace('""', '"'), True
            continue
        plain, *note = _NOTE.split(plain, maxsplit=1)
        cell = plain.strip().strip('"')
        emphasised = _EMPHASIS.fullmatch(cell)
        yield emphasised[2] if emphasised else cell, False
        if note:
            return
