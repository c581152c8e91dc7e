"""Recordings put together from the synthetic clips, and how to judge their transcripts."""

import numpy as np

from benchmarks.scoring import score, split_units
from support.media import TEXTS, load_clip, silence

# Whisper tiny mishears a word in each of the last two.
SENTENCES = [f"sentence-{index:02}" for index in (0, 3, 4, 5, 1, 2)]


def join(*parts):
    """Each part is a clip's name, samples, or seconds of silence."""
    return np.concatenate(
        [
            load_clip(part) if isinstance(part, str) else part if np.ndim(part) else silence(part)
            for part in parts
        ]
    )


def said(*names):
    return " ".join(TEXTS[name] for name in names)


def errors(text, *names):
    return score(said(*names), text).errors


def words(text):
    return split_units(text)
