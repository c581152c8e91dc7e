"""Keeping recognised text from acting as markup, a formula or a terminal command."""

import re

_SPACES = re.compile(r"\s+")
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ufeff]")  # those that are not spaces
_SURROGATES = re.compile("[\ud800-\udfff]")
# Many players pass any subtitle through an ASS renderer, which obeys {...}, \N, \n and \h.
_ASS_MARKUP = r"[{}]|\\(?=[Nnh])"
_VTT_MARKUP = re.compile(_ASS_MARKUP)
_SRT_MARKUP = re.compile(_ASS_MARKUP + r"|<|(?<=--)>|&(?=#?\w+;)")
# CommonMark's inline marks; and what its dialects take for maths, tables, emoji or a bare link.
_MARKDOWN_MARKUP = re.compile(
    r"[\\`*_\[\]<>&~|$#{}^@=]|:(?=[/\w+-]*[/:])|(?<=www)\.", re.IGNORECASE
)
# White space ends a field of RTTM, a table reader takes a quote for quoting, and <NA> is no value.
_RTTM_MARKUP = re.compile(r'\s|^"|^<(?=NA>$)')
_FULL_WIDTH_OFFSET = 0xFEE0


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return _SURROGATES.sub("\ufffd", text)


def one_line(text: str, *, strip: bool = True) -> str:
    """Drop control characters, and turn each run of white space into one space."""
    line = _SPACES.sub(" ", _CONTROLS.sub("", encodable(text)))
    return line.strip() if strip else line


def escape_srt(text: str) -> str:
    """SRT has no escapes, so markup characters become their full-width twins."""
    return _SRT_MARKUP.sub(_full_width, text)


def escape_vtt(text: str) -> str:
    text = _VTT_MARKUP.sub(_full_width, text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escape_markdown(line: str) -> str:
    """For text that does not begin its line."""
    return _MARKDOWN_MARKUP.sub(r"\\\g<0>", line)


def escape_tsv(line: str) -> str:
    if line.startswith(("=", "+", "-", "@")):
        return "'" + line  # a spreadsheet would run it as a formula
    if line.startswith('"'):  # table readers take a quote for quoting only at a field's start
        return '"' + line.replace('"', '""') + '"'
    return line


def escape_rttm(line: str) -> str:
    """RTTM has no escapes."""
    return _RTTM_MARKUP.sub("_", line) or "_"


def _full_width(match: re.Match[str]) -> str:
    return chr(ord(match[0]) + _FULL_WIDTH_OFFSET)
