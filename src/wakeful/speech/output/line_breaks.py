"""Where text may be broken, by ICU's rules and dictionaries, and how well each break reads."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise

from icu4py.breakers import LineBreaker, WordBreaker

from wakeful.sentences import CLAUSE_MARKS, ends_sentence, ends_with
from wakeful.speech.output.subtitles import UNSPACED_LETTER, break_unspaced

# What a break costs, by its place. `broadcast_breaks.py` weighs its other costs against these.
_AFTER_SENTENCE, _AFTER_CLAUSE, _BEFORE_LINK, _BETWEEN_WORDS, _AFTER_LINK = 0, 2, 5, 9, 18
_AFTER_ARTICLE = 2000

# The English lists always apply too, since a translation is labelled with the spoken language.
_ARTICLES = {
    "en": "a an the",
    "ca": "el la els les un una uns unes",
    "da": "en et",
    "de": "der die das den dem des ein eine einen einem einer eines",
    "el": "ο η το οι τα του της των τον την τους τις ένας μια μία ένα",
    "es": "el la los las un una unos unas al del",
    "fr": "le la les un une des du au aux",
    "hu": "az egy",
    "it": "il lo la i gli le un uno una del della dei delle al alla",
    "nl": "de het een",
    "no": "en ei et",
    "pt": "o os as um uma uns umas do da dos das",
    "ro": "un o niște",
    "sv": "en ett",
}
# Conjunctions, prepositions and the like, which belong with the words that follow them.
_LINKS = {
    "en": "and but or nor so that which who whom whose when where while if because although as "
    "than until of to in on at by for from with without into about after before through "
    "my your our their its i we they he she",
    "de": "und aber oder dass weil wenn als wie ob in an auf mit von zu für bei nach aus im zum",
    "es": "y o pero que porque si cuando como de en con por para sin su sus",
    "fr": "et ou mais que qui si quand comme de à en dans avec par pour sur sans",
    "it": "e o ma che se perché quando come di in con per da su",
    "nl": "en of maar dat omdat als van in op met voor naar te",
    "pt": "e ou mas que porque se quando como de em com por para sem",
    "ru": "и а но или что чтобы если когда как в на с к по о от из за для у не",
    "zh": "和 与 與 或 但 但是 而 因为 因為 所以 如果 在 对 對 从 從 把 被",
}
# No line should begin with one of these.
_PARTICLES = ("的", "了", "着", "们", "們", "吗", "嗎", "呢", "吧")
_EDGE_MARKS = re.compile(r"^\W+")


def unbreakable_runs(text: str, language: str, width: int) -> list[str]:
    """The text, cut wherever a line may end. A space goes with the run that follows it.

    Breaks are at spaces, and between the words of scripts that have none: never at a hyphen.
    """
    locale = "ja@lw=phrase" if language == "ja" else "und"
    words = _ends(WordBreaker(text, locale))
    cuts = {0, len(text)}
    for at in _ends(LineBreaker(text, locale)) - cuts:
        if text[at - 1] == " ":
            cuts.add(at - 1)
        elif at in words and text[at] != " " and UNSPACED_LETTER.search(text, at - 1, at + 1):
            cuts.add(at)
    runs = (text[start:end] for start, end in pairwise(sorted(cuts)))
    return [part for run in runs for part in _within(run, width)]


def _ends(parts: Iterable[str]) -> set[int]:
    return set(accumulate(map(len, parts)))  # ICU's own offsets count UTF-16 units


def _within(run: str, width: int) -> list[str]:
    if len(run.lstrip(" ")) <= width:
        return [run]
    return [part for word in re.findall(" ?[^ ]+", run) for part in break_unspaced(word, width)]


def break_cost(before: str, after: str, language: str) -> float:
    if ends_sentence(before):
        return _AFTER_SENTENCE
    if ends_with(before, CLAUSE_MARKS):
        return _AFTER_CLAUSE
    last, first = _bare(before.split(" ")[-1]), _bare(after)
    articles, links = _articles_and_links(language)
    if last in articles:
        return _AFTER_ARTICLE
    if last in links or last.endswith(".") or first in _PARTICLES:  # the full stop is a title's
        return _AFTER_LINK
    return _BEFORE_LINK if first in links else _BETWEEN_WORDS


def _bare(word: str) -> str:
    return _EDGE_MARKS.sub("", word).lower()


@lru_cache
def _articles_and_links(language: str) -> list[set[str]]:
    return [set(f"{each['en']} {each.get(language, '')}".split()) for each in (_ARTICLES, _LINKS)]
