"""Samples frames of audio, each from one of the backbone's hidden states."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch, Weights
from wakeful.graph.structure import Floats
from wakeful.models.lfm2_audio import depth
from wakeful.models.lfm2_audio.config import CODES, Lfm2AudioConfig
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.runtime.planner import Plan
from wakeful.text.embedded import Embedded


class Frame(Embedded):
    """80 ms of audio: a code from each codebook, and their summed embedding."""

    codes: NDArray[np.int32]

    @property
    def ends_audio(self) -> bool:
        return bool(self.codes[0] == CODES)


@dataclass(frozen=True)
class FrameSampling:
    temperature: float = 0.0
    top_k: int = 0
    seed: int = 0


class FrameNetwork:
    def __init__(
        self, config: Lfm2AudioConfig, drawing: Plan, embedding: Plan, weights: Weights
    ) -> None:
        self.depth, self._embedding = Executable(drawing, weights), Executable(embedding, weights)
        self.books, self.constants = range(config.codebooks), depth.constant_inputs(config)
        self._offsets = (CODES + 1) * np.array(self.books, np.int32)

    def frame(self, codes: NDArray[np.int32], scratch: Scratch) -> Frame:
        rows = self._embedding.run({"codes": codes + self._offsets}, {}, scratch)["rows"]
        frame = Frame(rows.sum(axis=0))
        frame.codes = codes
        return frame


class FrameSampler:
    """For one reply. A draw depends on the seed and the position alone."""

    def __init__(self, network: FrameNetwork, sampling: FrameSampling, scratch: Scratch) -> None:
        self._network, self._sampling, self._scratch = network, sampling, scratch
        program = network.depth
        self._state = {s.name: allocate_cache(s, 1, [program]) for s in program.graph.caches}

    def draw(self, hidden: Floats, position: int) -> Frame:
        network, asked = self._network, self._sampling
        uniforms = np.random.default_rng([position, asked.seed, 1]).random(len(network.books), "f4")
        step = network.constants | {"hidden": hidden[None]}
        for book, uniform in enumerate(uniforms):
            step[f"sampling.{book}"] = np.array([[asked.temperature, asked.top_k, uniform]], "f4")
        outputs = network.depth.run(step, self._state, self._scratch)
        codes = np.concatenate([outputs[f"code.{book}"][0] for book in network.books])
        if codes[0] == CODES:
            codes[:] = CODES
        return network.frame(codes, self._scratch)
