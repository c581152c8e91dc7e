"""py3langid's identifier for Parakeet's languages, mapped from the cache of packed weights.

Loaded from its own archive, it takes half a second and over 100 MB at every start.
"""

from functools import cache

import numpy as np
import py3langid
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from wakeful.recognizers.parakeet import LANGUAGES
from wakeful.weights.packed import Group, load_or_pack


def _pack() -> list[Group]:
    whole = LanguageIdentifier.from_model_file(MODEL_FILE)
    columns = [whole.nb_classes.index(code) for code in LANGUAGES]
    automaton = whole.tk_nextmove, whole.tk_row, whole.tk_output
    weights = whole.nb_ptc[:, columns].astype(np.float16)
    return [[weights, *(np.array(table, np.int32) for table in automaton)]]


@cache
def identifier() -> LanguageIdentifier:
    """It ranks by probability, with no language likelier than another beforehand."""
    key = f"{py3langid.__version__} {LANGUAGES}"
    ((weights, *automaton),) = load_or_pack("langid", "", key, _pack, sparse=[0])
    moves, rows, outputs = (table.view(np.int32).data for table in automaton)
    return LanguageIdentifier(
        weights.view(np.float16).reshape(-1, len(LANGUAGES)),
        np.zeros(len(LANGUAGES), np.float32),
        list(LANGUAGES),
        moves,
        outputs,
        norm_probs=True,
        tk_row=rows,
    )
