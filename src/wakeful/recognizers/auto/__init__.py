"""The model `auto`, which gives each window to the most accurate model for its language."""

from enum import Enum

NAME = "auto"
DRAFTED_MODEL = "small"  # what it means beside a draft model: the best with the tokens of tiny
# A process's peak with each model. Those of medium and large-v3 are modelled from their sizes.
MEMORY_MB = {
    "tiny": 250,
    "base": 300,
    "small": 650,
    "parakeet": 820,
    "turbo": 1200,
    "medium": 1400,
    "large-v3": 2600,
}


class Specialty(Enum):
    """What a model is used for. The value is the model that is wanted, and then its substitutes,
    best first. `docs/performance.md` has the measurements behind each choice."""

    DETECTING = "base", "tiny", "small", "turbo", "medium", "large-v3", "parakeet"
    EUROPEAN = "parakeet", "turbo", "large-v3", "medium", "small", "base", "tiny"
    GENERAL = "turbo", "large-v3", "medium", "small", "base", "tiny"
    TRANSLATING = "small", "large-v3", "medium", "base", "tiny"  # turbo cannot translate

    @property
    def model(self) -> str:
        return str(self.value[0])
