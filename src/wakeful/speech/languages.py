"""Language codes and their English names, and the weighing of evidence for a language."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from wakeful.errors import OptionError

_NAMES = """
af afrikaans, am amharic, ar arabic, as assamese, az azerbaijani, ba bashkir, be belarusian,
bg bulgarian, bn bengali, bo tibetan, br breton, bs bosnian, ca catalan, ca valencian, cs czech,
cy welsh, da danish, de german, el greek, en english, es spanish, es castilian, et estonian,
eu basque, fa persian, fi finnish, fo faroese, fr french, gl galician, gu gujarati, ha hausa,
haw hawaiian, he hebrew, hi hindi, hr croatian, ht haitian, ht haitian creole, hu hungarian,
hy armenian, id indonesian, is icelandic, it italian, ja japanese, jw javanese, ka georgian,
kk kazakh, km khmer, kn kannada, ko korean, la latin, lb luxembourgish, lb letzeburgesch,
ln lingala, lo lao, lt lithuanian, lv latvian, mg malagasy, mi maori, mk macedonian, ml malayalam,
mn mongolian, mr marathi, ms malay, mt maltese, my burmese, my myanmar, ne nepali, nl dutch,
nl flemish, nn nynorsk, no norwegian, oc occitan, pa punjabi, pa panjabi, pl polish, ps pashto,
ps pushto, pt portuguese, ro romanian, ro moldavian, ro moldovan, ru russian, sa sanskrit,
sd sindhi, si sinhala, si sinhalese, sk slovak, sl slovenian, sn shona, so somali, sq albanian,
sr serbian, su sundanese, sv swedish, sw swahili, ta tamil, te telugu, tg tajik, th thai,
tk turkmen, tl tagalog, tr turkish, tt tatar, uk ukrainian, ur urdu, uz uzbek, vi vietnamese,
yi yiddish, yo yoruba, yue cantonese, zh chinese, zh mandarin
"""
_CODES = {name: code for code, name in (pair.strip().split(" ", 1) for pair in _NAMES.split(","))}

ALL_CODES = list(dict.fromkeys(_CODES.values()))
_ALIASES = {"jv": "jw", "nb": "no"}  # ISO 639-1 codes that checkpoints spell otherwise
_CHINESE_SCRIPTS = {
    "cn": "Hans",
    "my": "Hans",
    "sg": "Hans",
    "hk": "Hant",
    "mo": "Hant",
    "tw": "Hant",
}

UNSPACED = frozenset({"zh", "ja", "th", "lo", "my", "yue", "km", "bo"})
"""Languages written without spaces between words."""

OPENING_MARKS = "\"'“‘¿¡([{-«「『（"
CLOSING_MARKS = "\"'.。,，!！?？:：;；、”’)]}»」』）…"

SURE_PROBABILITY = 0.7
_SURE_SECONDS = 1.5  # of voice; less can be sure and wrong


class LanguageError(OptionError):
    """A real language that the model does not know."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def language_name(code: str) -> str:
    return next((name for name, named in _CODES.items() if named == code), code)


def language_code(language: str, known: Sequence[str]) -> str:
    """The code among `known` for a code, an English name, or a tag such as pt-BR."""
    name = language.strip().lower()
    code = _CODES.get(name) or name.replace("_", "-").partition("-")[0]
    code = _ALIASES.get(code, code)
    if code in known:
        return code
    if code in _CODES.values():
        spoken = "English only" if list(known) == ["en"] else f"{len(known)} languages"
        raise LanguageError(f"this model knows {spoken}, and not {language!r}", code)
    raise OptionError(
        f"unknown language {language!r}: give a code such as 'de' or a name such as 'German'"
    )


def script_of(tag: str) -> str | None:
    """The ISO 15924 script that a tag such as zh-CN or sr-Latn names or implies."""
    code, *subtags = tag.strip().lower().replace("_", "-").split("-")
    named = [subtag.title() for subtag in subtags if len(subtag) == 4 and subtag.isalpha()]
    implied = [_CHINESE_SCRIPTS[s] for s in subtags if s in _CHINESE_SCRIPTS]
    return next(iter(named + implied if code in ("zh", "yue") else named), None)


def is_settled(probability: float, voiced_seconds: float) -> bool:
    return probability >= SURE_PROBABILITY and voiced_seconds >= _SURE_SECONDS


class LanguageVotes:
    """Windows' probabilities, weighed by their voiced time."""

    def __init__(self) -> None:
        self._weighted: defaultdict[str, float] = defaultdict(float)
        self.seconds = 0.0

    def add(self, probabilities: dict[str, float], seconds: float) -> None:
        for code, probability in probabilities.items():
            self._weighted[code] += probability * seconds
        self.seconds += seconds

    def include(self, other: "LanguageVotes") -> None:
        if other.seconds:
            self.add({c: w / other.seconds for c, w in other._weighted.items()}, other.seconds)

    def winner(self, among: Collection[str] = ()) -> tuple[str, float] | None:
        if not self.seconds:
            return None
        code = max(sorted(among) or self._weighted, key=self._weighted.__getitem__)
        return code, min(1.0, self._weighted[code] / self.seconds)
