"""What the speaker networks cost in each precision, and what the default loses."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.report import machine, markdown_table
from benchmarks.speakers.conversations import meetings
from benchmarks.speakers.labelling import diarize, load_networks
from benchmarks.speakers.scoring import diarization_error
from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.models.segmentation import WINDOW

_SOUND_SECONDS = 2
_RUNS = 5


def _timed(network: Callable, sounds: Sequence[Floats]) -> tuple[Floats, float]:
    """The result, and the best run's milliseconds for each sound."""
    scratch, seconds = Scratch(), []
    for _ in range(_RUNS):
        start = time.thread_time()
        found = network(sounds, scratch)
        seconds.append(time.thread_time() - start)
    return found, 1000 * min(seconds) / len(sounds)


def main() -> None:
    conversations = meetings()
    windows = [conversation.samples[:WINDOW] for conversation in conversations]
    windows = [np.pad(window, (0, WINDOW - len(window))) for window in windows]
    sounds = [window[: _SOUND_SECONDS * SAMPLE_RATE] for window in windows]
    rows, exact = [], None
    for precision in ("f32", "int8"):
        networks = load_networks(Placement(device="cpu", precision=precision, threads=1))
        scores, per_window = _timed(networks.activity, windows)
        embeddings, per_sound = _timed(networks.embeddings, sounds)
        exact_scores, exact_embeddings = exact = exact or (scores, embeddings)
        changed = np.mean(scores.argmax(axis=2) != exact_scores.argmax(axis=2))
        moved = np.linalg.norm(embeddings - exact_embeddings) / np.linalg.norm(exact_embeddings)
        error = diarization_error((each, diarize(networks, each.blocks)) for each in conversations)
        figures = per_window, per_sound / _SOUND_SECONDS, 100 * changed, 100 * moved, error
        rows.append([precision, *(f"{figure:.2f}" for figure in figures)])
    header = ["Precision", "A window, ms", "A second embedded, ms", "Frames changed, %"]
    print(markdown_table([*header, "Embeddings' error, %", "Diarization error, %"], rows))
    print(f"\n{machine()}; one thread's processor time.")


if __name__ == "__main__":
    main()
