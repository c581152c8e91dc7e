"""LFM2.5-Audio as a recogniser."""

from wakeful import speech_lm
from wakeful.recognizers.family import Family
from wakeful.speech.options import Options

LANGUAGES = ("en",)

FAMILY = Family(
    name="LFM2.5-Audio",
    author=speech_lm.AUTHOR,
    url=speech_lm.URL,
    short_names=speech_lm.SHORT_NAMES,
    options=Options,
    likely_languages=lambda _: LANGUAGES,
    recognizer="wakeful.recognizers.lfm2_audio.recognizer:Lfm2AudioRecognizer",
)
