"""LFM2.5-Audio at work: as a recogniser, a voice and a whole assistant."""

from collections.abc import Mapping

from wakeful.recognizers.family import ModelRole, SpeechLanguageFamily
from wakeful.speech.options import Options

LANGUAGES = ("en",)
# Each speaker's name here, and in the model's system prompt.
SPEAKERS = {
    f"{land.lower()}-{sex}": f"{land} {sex}" for land in ("US", "UK") for sex in ("female", "male")
}


def _roles(config: Mapping[str, object]) -> set[ModelRole]:
    """Its config has no `model_type`, so it is known by its sections."""
    if not config.get("lfm"):
        return set()
    return set(ModelRole) if config.get("encoder") else {ModelRole.CHAT}


FAMILY = SpeechLanguageFamily(
    name="LFM2.5-Audio",
    author="Liquid AI",
    url="https://huggingface.co/LiquidAI/LFM2.5-Audio-1.5B",
    short_names={"lfm2.5-audio": "LiquidAI/LFM2.5-Audio-1.5B"},
    options=Options,
    likely_languages=lambda _: LANGUAGES,
    recognizer="wakeful.recognizers.lfm2_audio.recognizer:Lfm2AudioRecognizer",
    model="wakeful.recognizers.lfm2_audio.roles:Lfm2Audio",
    roles=_roles,
    speakers=tuple(SPEAKERS),
    voice_folder="audio_detokenizer",
)
