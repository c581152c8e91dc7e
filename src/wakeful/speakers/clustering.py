"""Finds the voices of a recording, by average linkage on the embeddings of its pieces.

A library's linkage takes a fixed table of all pairs, which is some GB for ten hours. Here the mean
similarity of two clusters is the product of their mean embeddings, so a cluster is one row, and
the windows are taken a few minutes at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.structure import Floats
from wakeful.models.campplus import WIDTH
from wakeful.speakers.windows import EmbeddedWindow, unit_length

_MAX_VOICES = 256
# Two embeddings of one voice, each of t seconds, have a cosine of about t / (t + this).
NOISE_SECONDS = 1.15
_SAME_VOICE = 0.47  # the similarity from which clusters merge
_APART_PENALTY = 0.35  # for clusters that the segmentation network always tells apart
# Where the voices are more alike than is usual, the threshold rises by this share of the excess.
_USUAL_LIKENESS, _LIKENESS_SLOPE = 0.17, 0.7
_LIKENESS_PRIOR_SECONDS = 30.0  # so that a short clip's few pieces raise it little
_MIN_SEED_SECONDS = 0.6  # a shorter piece joins a voice, but does not help to find one
# Of t seconds embedded, a voice must have the lesser of these multiples of t and of its root.
# The longer a recording is, the larger are the clusters that stray pieces form by chance.
_MIN_SHARE, _MIN_ROOT_SHARE = 0.02, 0.2
_SIZE_FACTORS = 0.5, 3  # for a cluster that is always told apart from the others, and never
# A cluster that is this many times smaller than another needs this much less similarity to be it.
_MANNER_RATIO, _MANNER_MARGIN = 4, 0.1
_WINDOWS_AT_A_TIME = 100
_SPLITTING_STEP = 0.08  # of the threshold, while there are fewer voices than were asked for


@dataclass
class _Clusters:
    means: Floats  # [clusters, WIDTH]
    weights: Floats  # seconds embedded
    # [2, clusters, clusters]: the pairs of pieces in one window with one local speaker, and two.
    pairs: Floats

    def __getitem__(self, kept: NDArray[np.intp]) -> "_Clusters":
        pairs = self.pairs[:, kept][:, :, kept]
        return _Clusters(self.means[kept], self.weights[kept], pairs)

    def __len__(self) -> int:
        return len(self.means)

    def largest(self, count: int) -> "_Clusters":
        return self[np.argsort(-self.weights, kind="stable")[:count]]

    def absorb(self, into: int, other: int) -> None:
        both = [into, other]
        self.means[into] = self.weights[both] @ self.means[both] / self.weights[both].sum()
        self.weights[into] += self.weights[other]
        self.pairs[:, into] += self.pairs[:, other]
        self.pairs[:, :, into] = self.pairs[:, into]

    def similarities(self, index: int) -> Floats:
        together, apart = self.pairs[:, index]
        doubt = _APART_PENALTY * apart / (together + apart + 1)
        return np.asarray(self.means @ self.means[index] - doubt, np.float32)

    def table(self) -> Floats:
        rows = [self.similarities(index) for index in range(len(self))]
        return np.array(rows, np.float32).reshape(len(self), len(self))


def find_voices(windows: Sequence[EmbeddedWindow], count: int | None = None) -> Floats:
    """`[voices, WIDTH]`, each of length 1, and the voice with most speech first.

    There are fewer than `count` only if the speech is too little, or too uniform, to divide.
    """
    threshold = _SAME_VOICE
    clusters = _cluster(windows, threshold, count)
    if (likeness := _likeness(clusters)) > _USUAL_LIKENESS:
        threshold += _LIKENESS_SLOPE * (likeness - _USUAL_LIKENESS)
        clusters = _cluster(windows, threshold, count)
    if count is not None:
        while len(clusters) < count and threshold < 1:
            threshold += _SPLITTING_STEP
            clusters = max(clusters, _cluster(windows, threshold, count), key=len)
        while len(clusters) > count:
            clusters = _without_cheapest(clusters)
    return unit_length(clusters.largest(_MAX_VOICES).means)


def _likeness(clusters: _Clusters) -> float:
    """The mean similarity of different voices. A telephone line, which they share, raises it."""
    weights = np.triu(np.minimum(clusters.weights[:, None], clusters.weights), 1)
    total = (weights * (clusters.means @ clusters.means.T)).sum()
    return float(total / (weights.sum() + _LIKENESS_PRIOR_SECONDS))


def _cluster(windows: Sequence[EmbeddedWindow], threshold: float, count: int | None) -> _Clusters:
    longest = max((p.seconds for w in windows for p in w.pieces if p.is_alone), default=0)
    empty = np.empty(0, np.float32)
    clusters = _Clusters(empty.reshape(0, WIDTH), empty, empty.reshape(2, 0, 0))
    for at in range(0, len(windows), _WINDOWS_AT_A_TIME):
        some = windows[at : at + _WINDOWS_AT_A_TIME]
        clusters = _with_seeds(clusters, some, min(longest, _MIN_SEED_SECONDS))
        clusters = _merged(clusters, threshold, down_to=_MAX_VOICES).largest(_MAX_VOICES)
    return _without_strays(_merged(clusters, threshold, down_to=1), threshold, count)


def _without_strays(clusters: _Clusters, threshold: float, count: int | None) -> _Clusters:
    """Leaves out those that are too small, or only a far larger voice in another manner."""
    weights, total = clusters.weights, clusters.weights.sum()
    together, apart = (clusters.pairs * ~np.eye(len(clusters), dtype=bool)).sum(axis=2)
    blended = (together + 1) / (together + apart + 2)  # near 1 for what is never told from others
    enough = max(_MIN_SEED_SECONDS, min(_MIN_SHARE * total, _MIN_ROOT_SHARE * np.sqrt(total)))
    enough = enough * np.interp(blended, (0, 1), _SIZE_FACTORS)
    are_alike = clusters.table() >= threshold - _MANNER_MARGIN
    are_larger = weights > _MANNER_RATIO * weights[:, None]
    is_manner = (are_alike & are_larger).any(axis=1) & (together >= apart)
    is_largest = weights == weights.max(initial=0)
    is_voice = is_largest | ((weights >= enough) & ~is_manner)
    # A given count is made up from these first, since dividing a large voice risks far more.
    spares = np.flatnonzero(~is_voice)
    missing = max(0, (count or 0) - int(is_voice.sum()))
    is_voice[spares[np.argsort(-weights[spares], kind="stable")[:missing]]] = True
    return clusters[np.flatnonzero(is_voice)]


def _with_seeds(old: _Clusters, windows: Sequence[EmbeddedWindow], min_seconds: float) -> _Clusters:
    """Adds a cluster for each piece that is long enough and has one voice."""
    seeds = [
        (index, piece, embedding)
        for index, window in enumerate(windows)
        for piece, embedding in zip(window.pieces, window.embeddings, strict=True)
        if piece.is_alone and piece.seconds >= min_seconds
    ]
    weights = np.array([piece.embedded_seconds for _, piece, _ in seeds], np.float32)
    embeddings = np.array([embedding for *_, embedding in seeds], np.float32).reshape(-1, WIDTH)
    # Noise shrinks a short piece's cosines. Undoing that lets one threshold serve every length.
    means = embeddings * np.sqrt(1 + NOISE_SECONDS / weights)[:, None]
    places = np.array([index for index, *_ in seeds])
    speakers = np.array([piece.local_speaker for _, piece, _ in seeds])
    are_near, are_one = places[:, None] == places, speakers[:, None] == speakers
    pairs = np.pad(old.pairs, ((0, 0), (0, len(seeds)), (0, len(seeds))))
    pairs[:, len(old) :, len(old) :] = are_near & are_one, are_near & ~are_one
    return _Clusters(
        np.concatenate([old.means, means]),
        np.concatenate([old.weights, weights]),
        pairs,
    )


def _merged(clusters: _Clusters, threshold: float, down_to: int) -> _Clusters:
    """Merges the most similar pair, for as long as it reaches the threshold."""
    is_left = np.ones(len(clusters), bool)
    table = clusters.table()
    np.fill_diagonal(table, -np.inf)
    for _ in range(len(clusters) - down_to):
        into, other = divmod(int(table.argmax()), len(clusters))
        if table[into, other] < threshold:
            break
        clusters.absorb(into, other)
        is_left[other] = False
        table[into] = table[:, into] = np.where(is_left, clusters.similarities(into), -np.inf)
        table[other] = table[:, other] = table[into, into] = -np.inf
    return clusters[np.flatnonzero(is_left)]


def _without_cheapest(clusters: _Clusters) -> _Clusters:
    """One merge by Ward's rule, which gives up a small voice sooner than it joins two large."""
    directions, seconds = unit_length(clusters.means), clusters.weights
    costs = (1 - directions @ directions.T) / (1 / seconds[:, None] + 1 / seconds)
    np.fill_diagonal(costs, np.inf)
    into, other = divmod(int(costs.argmin()), len(clusters))
    clusters.absorb(into, other)
    return clusters[np.delete(np.arange(len(clusters)), other)]
