"""Finds the wake phrase at the start of a transcript, word by word and by sound."""

import re
from collections.abc import Sequence

from jellyfish import metaphone
from rapidfuzz.distance import Levenshtein

from wakeful.errors import OptionError

_LETTER = r"(?:[^\W\u0e00-\U0002ffff]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])"  # or its mark
_WORD = re.compile(rf"{_LETTER}+(?:['’]{_LETTER}+)*|\w")  # in an unspaced script, any character
_MAX_FILLERS, _MAX_PARTS = 3, 3  # a word may be written in parts, as "wake full"
_FILLER = re.compile(
    r"okay|oh+|ah+e?m*|u[hm]+|erm?|hm+|so|well|hey|hi|hello|yeah|alright|[嗯啊呃喂哎]"
)
_MISHEARD_FILLER = re.compile(r"am|arm|un|on|or|b?o|bow|beau")  # "um" and "oh"
# Not before a phrase of one word, where they are ordinary speech.
_DOUBTFUL_FILLER = re.compile(r"and|now|right|yes|no|im")
_END_OF_CALL = re.compile(r"[.,!?:;…—]|\s*$")


def _letters(text: str) -> str:
    letters = "".join(filter(str.isalnum, text.casefold()))
    return "okay" if letters == "ok" else letters


def check_phrase(phrase: str | None) -> None:
    if phrase is not None and not _letters(phrase):
        raise OptionError("the wake phrase has no words")


def after_phrase(text: str, phrase: str) -> str | None:
    """What follows the phrase, if the text begins with it, or with a few fillers and then it."""
    wanted = [letters for word in _WORD.findall(phrase) if (letters := _letters(word))]
    found = list(_WORD.finditer(text))
    heard = [_letters(word[0]) for word in found]
    needs_call = False  # a doubtful phrase counts only if it is set off, as a name that is called
    for first, word in enumerate(heard[: _MAX_FILLERS + 1]):
        count = _words_that_say(wanted, heard[first:])
        # The first sound after a silence is the one that a recogniser most often gets wrong.
        is_rhyme = not count and len(wanted) > 1 and _rhymes(word, wanted[0])
        if is_rhyme:
            count = _words_that_say(wanted, [wanted[0], *heard[first + 1 :]])
        if count:
            rest = text[found[first + count - 1].end() :]
            if not (needs_call or is_rhyme) or _END_OF_CALL.match(rest):
                return re.sub(r"^[\s.,!?:;。，！？、…—-]+", "", rest)
        if _MISHEARD_FILLER.fullmatch(word):
            needs_call |= len(wanted) == 1
        elif not (
            _FILLER.fullmatch(word) or (len(wanted) > 1 and _DOUBTFUL_FILLER.fullmatch(word))
        ):
            break
    return None


def _rhymes(heard: str, word: str) -> bool:
    """Whether they differ only in their opening consonants, as English is spelt."""

    def rime(text: str) -> str | None:
        found = re.fullmatch(r"[b-df-hj-np-tv-z]+([aeiou][a-z]*)", text)
        return found and re.sub(r"(?<=o)w$|(.)(?=\1)", "", found[1].replace("ay", "ey"))

    return rime(word) is not None and rime(heard) == rime(word)


def _words_that_say(wanted: Sequence[str], heard: Sequence[str]) -> int | None:
    """How many of the first words heard are the wanted ones, if they are."""
    if not wanted:
        return 0
    for parts in range(1, min(_MAX_PARTS, len(heard)) + 1):
        said = "".join(heard[:parts])
        for own in range(1, len(wanted) + 1):  # several may be written as one, letter for letter
            is_said = _sounds_like(said, wanted[0]) if own == 1 else said == "".join(wanted[:own])
            if is_said and (rest := _words_that_say(wanted[own:], heard[parts:])) is not None:
                return parts + rest
    return None


def _sounds_like(heard: str, word: str) -> bool:
    edits = Levenshtein.distance(heard, word)
    if not (sound := metaphone(word)) or not word.isalpha():  # it knows only Latin letters
        return len(heard) == len(word) and edits <= len(word) // 7
    # Metaphone has no vowels: to it "how" is "hey", and "Alex" is "Alexa".
    is_close = edits <= (len(word) + 1) // 3 and _syllables(heard) == _syllables(word)
    return is_close and metaphone(heard) == sound


def _syllables(word: str) -> int:
    return len(re.findall(r"[aeiouyà-æè-ïò-öø-ý]+", word))
