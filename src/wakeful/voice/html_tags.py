"""Tells HTML's tags from words in angle brackets, such as <Enter> or <source>."""

import re

_BREAKS = "br|hr|p|li|div|tr|dt|dd|h[1-6]"  # they start or end a line
# Their end tag is optional or far away.
_UNPAIRED = f"{_BREAKS}|wbr|td|th|html|head|body|table|thead|tbody|tfoot|ul|ol|dl"
# Many are also keys or placeholders. Without attributes, they are tags only if an end tag follows.
_PAIRED = (
    "a|abbr|address|article|aside|audio|b|bdi|bdo|big|blockquote|button|caption|center|cite|code"
    "|colgroup|data|del|details|dfn|dialog|em|fieldset|figcaption|figure|font|footer|form|header|i"
    "|iframe|ins|kbd|label|legend|main|mark|menu|nav|noscript|option|output|picture|pre|q|rp|rt"
    "|ruby|s|samp|script|section|select|small|span|strike|strong|style|sub|summary|sup|svg"
    "|textarea|time|title|tt|u|var|video|speak|emphasis"  # the last two are SSML's
)
_EMPTY = "area|base|col|embed|img|input|link|meta|source|track"
_KNOWN = f"{_UNPAIRED}|{_PAIRED}|{_EMPTY}"
_QUOTED = r"""(?:"[^"<>\n]*"|'[^'<>\n]*')"""
_FLAGS = "async|autoplay|checked|controls|defer|disabled|hidden|open|required|selected"
_ATTRIBUTE = rf"""[ ]+(?:[\w:-]+=(?:{_QUOTED}|[^\s<>"']+)|{_FLAGS})"""
_OPENED = rf"(?!(?-i:[A-Z][a-z]))(?P<paired>{_PAIRED})"  # <Del> is a key, whatever follows

TAG = re.compile(
    rf"""<(?:{_UNPAIRED})>
    | <{_OPENED}>(?=.*?</(?P=paired)>)
    | </(?:{_KNOWN})>
    | <(?:{_KNOWN})(?:(?:{_ATTRIBUTE})+[ ]*/?|[ ]*/)>
    | <[a-z][\w:-]*(?:[ ]+[\w:-]+={_QUOTED})+[ ]*/?>
    | <!doctype[ ]html>""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
LINE_BREAK = re.compile(rf"</?(?:{_BREAKS})[ />]", re.IGNORECASE)
# The start of what may yet be a tag.
UNDECIDED_TAG = re.compile(
    rf"""<[/!]?(?:[a-z][\w:\ -]*(?:/|=[^<>\n]*)?)?
    | <{_OPENED}>(?!.*?</(?P=paired)>).*""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
