"""Puts the signs of comparison into words. In most languages espeak-ng is silent for them."""

import re

from wakeful.errors import warn

_SIGNS = re.compile("(<=|≤)|(>=|≥)|([<＜])|([>＞])")
# For each of those groups, the words that go before a number.
_WORDS = {
    "ar": ("أقل من أو يساوي", "أكبر من أو يساوي", "أقل من", "أكثر من"),
    "bg": ("най-много", "най-малко", "по-малко от", "повече от"),
    "ca": ("com a màxim", "com a mínim", "menys de", "més de"),
    "cs": ("nejvýše", "nejméně", "méně než", "více než"),
    "cy": ("dim mwy na", "o leiaf", "llai na", "mwy na"),
    "da": ("højst", "mindst", "mindre end", "mere end"),
    "de": ("höchstens", "mindestens", "weniger als", "mehr als"),
    "el": ("το πολύ", "τουλάχιστον", "λιγότερο από", "περισσότερο από"),
    "en": ("at most", "at least", "less than", "more than"),
    "es": ("como máximo", "como mínimo", "menos de", "más de"),
    "fa": ("حداکثر", "حداقل", "کمتر از", "بیشتر از"),
    "fi": ("enintään", "vähintään", "vähemmän kuin", "enemmän kuin"),
    "fr": ("au plus", "au moins", "moins de", "plus de"),
    "hu": ("legfeljebb", "legalább", "kevesebb mint", "több mint"),
    "id": ("paling banyak", "paling sedikit", "kurang dari", "lebih dari"),
    "is": ("í mesta lagi", "að minnsta kosti", "minna en", "meira en"),
    "it": ("al massimo", "almeno", "meno di", "più di"),
    "lb": ("héchstens", "mindestens", "manner wéi", "méi wéi"),
    "lv": ("ne vairāk kā", "vismaz", "mazāk nekā", "vairāk nekā"),
    "nb": ("høyst", "minst", "mindre enn", "mer enn"),
    "nl": ("hoogstens", "minstens", "minder dan", "meer dan"),
    "pl": ("co najwyżej", "co najmniej", "mniej niż", "więcej niż"),
    "pt": ("no máximo", "no mínimo", "menos de", "mais de"),
    "ro": ("cel mult", "cel puțin", "mai puțin de", "mai mult de"),
    "ru": ("не больше чем", "не меньше чем", "меньше чем", "больше чем"),
    "sk": ("najviac", "najmenej", "menej ako", "viac ako"),
    "sl": ("največ", "najmanj", "manj kot", "več kot"),
    "sr": ("највише", "најмање", "мање од", "више од"),
    "sv": ("högst", "minst", "mindre än", "mer än"),
    "sw": ("isiyozidi", "angalau", "chini ya", "zaidi ya"),
    "tr": ("en fazla", "en az", "küçüktür", "büyüktür"),
    "uk": ("не більше ніж", "не менше ніж", "менше ніж", "більше ніж"),
    "vi": ("tối đa", "tối thiểu", "nhỏ hơn", "lớn hơn"),
    "zh": ("小于等于", "大于等于", "小于", "大于"),
}
_WORDS |= {"cmn": _WORDS["zh"], "no": _WORDS["nb"]}


def with_comparisons_in_words(clause: str, language: str) -> str:
    """`language` is a code such as en, en_US or en-gb."""
    if words := _WORDS.get(re.split("[-_]", language)[0]):
        return _SIGNS.sub(lambda sign: f" {words[(sign.lastindex or 0) - 1]} ", clause)
    if _SIGNS.search(clause):
        warn(f"the voice has no words for < and > in its language ({language}), and may skip them")
    return clause
