"""Pairs rows with columns one to one: local speakers with voices, and voices with names."""

import numpy as np

from wakeful.graph.structure import Floats


def best_pairs(scores: Floats, minimum: float = -np.inf) -> dict[int, int]:
    """Each row's column. The highest score is taken first, and none below the minimum."""
    pairs: dict[int, int] = {}
    for place in np.argsort(-scores, axis=None, kind="stable"):
        row, column = divmod(int(place), scores.shape[1])
        if len(pairs) == min(scores.shape) or scores[row, column] < minimum:
            break
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs
