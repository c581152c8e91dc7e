"""Whisper's language codes and their English names."""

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
_ALIASES = {"jv": "jw", "nb": "no"}  # ISO 639-1 codes that Whisper spells otherwise

UNSPACED = frozenset({"zh", "ja", "th", "lo", "my", "yue", "km", "bo"})
"""Languages written without spaces between words."""


def language_name(code: str) -> str:
    return next((name for name, named in _CODES.items() if named == code), code)


def language_code(language: str, known: list[str]) -> str:
    """The code among `known` for a code, an English name, or a tag such as pt-BR."""
    name = language.strip().lower()
    code = _CODES.get(name) or name.replace("_", "-").partition("-")[0]
    code = _ALIASES.get(code, code)
    if code in known:
        return code
    if code in _CODES.values():
        spoken = "English only" if known == ["en"] else f"{len(known)} languages"
        raise OptionError(f"this model knows {spoken}, and not {language!r}")
    raise OptionError(
        f"unknown language {language!r}: give a code such as 'de' or a name such as 'German'"
    )
