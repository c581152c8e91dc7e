"""LFM2.5-Audio at work: a speech language model, which hears and speaks as well as it writes.

This file imports nothing heavy.
"""

from collections.abc import Mapping

SHORT_NAMES = {"lfm2.5-audio": "LiquidAI/LFM2.5-Audio-1.5B"}
AUTHOR, URL = "Liquid AI", "https://huggingface.co/LiquidAI/LFM2.5-Audio-1.5B"
SPEAKERS = {
    f"{land.lower()}-{sex}": f"{land} {sex}" for land in ("US", "UK") for sex in ("female", "male")
}


def is_speech_lm(config: Mapping[str, object]) -> bool:
    """Its config has no `model_type`."""
    return bool(config.get("lfm") and config.get("encoder"))
