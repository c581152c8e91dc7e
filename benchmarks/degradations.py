"""Seeded damage to clean speech, of the kinds that real recordings have."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache

import av.filter
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks import corpus
from benchmarks.audio import SAMPLE_RATE, read_samples

Samples = NDArray[np.floating]


def with_peak(samples: Samples, peak: float) -> Samples:
    return samples * (peak / np.abs(samples).max())


def filtered(samples: Samples, *steps: tuple[str, object]) -> Samples:
    """The samples after FFmpeg's filters, each a name with its arguments."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(
        sample_rate=SAMPLE_RATE, format="flt", layout="mono", time_base=Fraction(1, SAMPLE_RATE)
    )
    nodes = [graph.add(name, str(value)) for name, value in (*steps, ("aformat", "flt"))]
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph.push(frame)
    graph.push(None)
    blocks = []
    while True:
        try:
            blocks.append(graph.pull().to_ndarray()[0])
        except EOFError:
            return np.concatenate(blocks)


@cache
def _backgrounds(is_music: bool) -> list[Samples]:
    names = [entry["audio"] for entry in corpus.read_manifest("nonspeech")]
    folder = corpus.corpus_folder() / "nonspeech"
    return [read_samples(folder / name) for name in names if name.startswith("music") == is_music]


def _over(samples: Samples, choices: list[Samples], random: Generator, snr_db: float) -> Samples:
    """The background goes on for a second before and after."""
    chosen, padded = choices[random.integers(len(choices))], np.pad(samples, SAMPLE_RATE)
    background = np.resize(np.roll(chosen, random.integers(len(chosen))), len(padded))
    scale = samples.std() / background.std() * 10 ** (-snr_db / 20)
    return with_peak(padded + scale * background, 0.8)


def gain(samples: Samples, random: Generator) -> Samples:
    """Very quiet, and very loud before or after a random moment."""
    is_loud = (np.arange(len(samples)) < random.integers(len(samples))) == random.integers(2)
    return with_peak(samples, 1) * np.where(is_loud, 1, random.uniform(0.003, 0.02))


def clipping(samples: Samples, random: Generator) -> Samples:
    return np.clip(with_peak(samples, random.uniform(10, 50)), -1, 1)


def offset(samples: Samples, random: Generator) -> Samples:
    return with_peak(samples, random.uniform(0.01, 0.05)) + random.choice([-0.4, -0.1, 0.25])


def hum(samples: Samples, random: Generator) -> Samples:
    """Mains hum, with harmonics that fall quickly or slowly."""
    phase = 2 * np.pi * random.choice([50, 60]) * np.arange(len(samples)) / SAMPLE_RATE
    fall = random.uniform(1.5, 5)
    mains = sum(np.sin(n * phase + random.uniform(0, 6)) / n**fall for n in range(1, 8))
    return with_peak(samples, random.uniform(0.01, 0.04)) + 0.1 * mains


def music(samples: Samples, random: Generator) -> Samples:
    return _over(samples, _backgrounds(is_music=True), random, random.uniform(-6, 2))


def noise(samples: Samples, random: Generator) -> Samples:
    return _over(samples, _backgrounds(is_music=False), random, random.uniform(-5, 3))


def pitch(samples: Samples, random: Generator) -> Samples:
    factor = random.choice([0.7, 1.4, 1.6, 1.8])
    steps = ("asetrate", round(SAMPLE_RATE * factor)), ("aresample", SAMPLE_RATE)
    return filtered(with_peak(samples, 0.5), *steps, ("atempo", 1 / factor))


def pauses(samples: Samples, random: Generator) -> Samples:
    """Dictation: a long pause at the quietest moment of every second and a half."""
    width, reach = SAMPLE_RATE // 16, SAMPLE_RATE * 3 // 2
    sums = np.cumsum(np.square(samples, dtype=np.float64))
    energy = sums[width:] - sums[:-width]
    starts = range(reach // 2, len(energy) - reach, reach)
    cuts = [at + int(energy[at : at + reach * 2 // 3].argmin()) + width // 2 for at in starts]
    parts = []
    for part in np.split(with_peak(samples, 0.5), cuts):
        parts += [part, random.normal(0, 3e-4, int(random.uniform(1.5, 5) * SAMPLE_RATE))]
    return np.concatenate(parts)


def band(samples: Samples, random: Generator) -> Samples:
    """A telephone, a radio, a wall or a tiny loudspeaker."""
    low, high = random.choice([(300, 3400), (500, 2500), (0, 1200), (1000, 8000)])
    hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    kept = np.fft.rfft(samples) * ((low <= hertz) & (hertz <= high))
    return with_peak(np.fft.irfft(kept, len(samples)), 0.5)


CONDITIONS: dict[str, Callable[[Samples, Generator], Samples]] = {
    condition.__name__: condition
    for condition in (gain, clipping, offset, hum, music, noise, pitch, pauses, band)
}


def degraded(recording: corpus.Recording, condition: str, seed: int = 0) -> NDArray[np.int16]:
    random = np.random.default_rng([seed, *f"{condition} {recording.name}".encode()])
    samples = CONDITIONS[condition](read_samples(recording.path), random)
    return np.clip(np.round(samples * 32768), -32768, 32767).astype(np.int16)
