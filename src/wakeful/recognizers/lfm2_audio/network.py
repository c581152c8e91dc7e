"""A checkpoint's parts. Each is compiled when a role first needs it, and then serves them all."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from wakeful.errors import ModelError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats, Graph
from wakeful.models.config import ModelConfig
from wakeful.models.lfm2_audio import depth, detokenizer, encoder
from wakeful.models.lfm2_audio.config import FOLDING_VERSION, Lfm2AudioConfig
from wakeful.recognizers.lfm2_audio.frames import FrameNetwork
from wakeful.recognizers.lfm2_audio.prompts import Prompts
from wakeful.recognizers.lfm2_audio.waveform import WaveformNetwork
from wakeful.recognizers.speech_language import FramePlanner
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import Plan
from wakeful.speech.conformer_encoder import MAX_ROWS, ConformerEncoder, ConformerPlans
from wakeful.text.batcher import Batcher
from wakeful.text.embedded import Embedded
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.folded import FoldedWeights


class Lfm2AudioPlans:
    """Where the parts around the backbone would run."""

    def __init__(self, checkpoint: Checkpoint, planner: FramePlanner) -> None:
        self.checkpoint, self._planner = checkpoint, planner
        self.config = config = Lfm2AudioConfig.read(ModelConfig.in_folder(checkpoint.folder))
        counts = {
            "conformer.layers": config.encoder.layers,
            "depthformer.layers": config.depth_layers,
            "depth_embeddings": config.codebooks,
        }
        _refuse_unread(checkpoint, lambda name: _is_beyond(name, counts))

    @cached_property
    def conformer(self) -> ConformerPlans:
        weights = FoldedWeights(self.checkpoint, FOLDING_VERSION, encoder.stored_name)
        graph = encoder.encoder(self.config, weights, MAX_ROWS)
        return ConformerPlans(self.config.encoder, weights, encoder.PREFIX, graph, self._planner)

    def frames(self) -> tuple[Plan, Plan, FoldedWeights]:
        """The plans of the depth transformer and of a frame's embedding, and their weights."""

        def stored_name(name: str) -> str:
            """Tied tensors are saved under either one of their names."""
            other = name.replace(".embedding.weight", ".to_logits.weight")
            is_tied = self.config.has_tied_depth_embeddings and name.startswith("depth_")
            names = self.checkpoint.names
            return other if is_tied and name not in names and other in names else name

        weights = FoldedWeights(self.checkpoint, FOLDING_VERSION, stored_name)
        graphs = depth.depth(self.config, weights), depth.frame_embedding(self.config)
        return self._planner.for_frames(graphs[0]), self._planner.for_frames(graphs[1]), weights

    def waveform(self) -> tuple[Plan, detokenizer.Detokenizer, FoldedWeights]:
        if not (folder := self.checkpoint.folder / detokenizer.FOLDER).is_dir():
            raise ModelError(
                f"{self.checkpoint.folder} has no {detokenizer.FOLDER} folder, so it cannot speak; "
                "LFM2.5-Audio has one, and the Mimi codec of LFM2-Audio is not supported"
            )
        if self.config.codebooks != detokenizer.CODEBOOKS:
            reason = f"but the detokenizer takes {detokenizer.CODEBOOKS}"
            raise ModelConfig.in_folder(self.checkpoint.folder).refuse("codebooks", reason)
        own = Checkpoint(folder)
        weights = FoldedWeights(own, FOLDING_VERSION)
        model = detokenizer.describe(ModelConfig.in_folder(folder), weights)
        _refuse_unread_layers(own, model.graph)
        return self._planner.for_frames(model.graph), model, weights


class Lfm2AudioNetwork:
    def __init__(self, checkpoint: Checkpoint, batcher: Batcher, planner: FramePlanner) -> None:
        """`batcher` runs the backbone."""
        self.checkpoint, self.batcher = checkpoint, batcher
        self.plans = Lfm2AudioPlans(checkpoint, planner)
        self.config = self.plans.config
        _refuse_unread_layers(checkpoint, batcher.engine.model.graph)

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts(self.checkpoint, self.batcher.engine.model.vocabulary)

    @cached_property
    def conformer(self) -> ConformerEncoder:
        # Its authors' code counts the frame that is centred on the last sample, and zeroes it.
        return ConformerEncoder(self.plans.conformer, closing_frames=1)

    @cached_property
    def frames(self) -> FrameNetwork:
        return FrameNetwork(self.config, *self.plans.frames())

    @cached_property
    def waveform(self) -> WaveformNetwork:
        return WaveformNetwork(*self.plans.waveform())

    @property
    def transcribing_programs(self) -> list[Executable]:
        own, prefill = self.conformer, self.batcher.engine.prefill
        backbone = [*([prefill.program] if prefill else []), self.batcher.engine.program]
        return [own.spectrogram, own.subsampler, own.encoder, *backbone]

    @property
    def speaking_programs(self) -> list[Executable]:
        return [self.waveform.program, self.frames.depth]

    def new_scratch(self) -> Scratch:
        """Working memory for one caller, who pauses for urgent work as the backbone does."""
        return Scratch(pause=self.batcher.engine.scratch.pause)

    def encode_audio(self, windows: Sequence[Floats], scratch: Scratch) -> list[int]:
        """The windows' embeddings, one after another, as tokens for the backbone."""
        encoded = (self.conformer.encode_all([samples], scratch)[0] for samples in windows)
        return [Embedded(np.array(row)) for rows in encoded for row in rows]


def _is_beyond(name: str, counts: dict[str, int]) -> bool:
    """Whether a tensor belongs to a later layer or codebook than the config has."""
    numbered = re.match(r"(.+?)\.(\d+)\.", name)
    return bool(numbered and int(numbered[2]) >= counts.get(numbered[1], np.inf))


def _refuse_unread_layers(checkpoint: Checkpoint, graph: Graph) -> None:
    read = {tensor.name for tensor in graph.tensors}
    _refuse_unread(checkpoint, lambda name: name.startswith("lfm.layers.") and name not in read)


def _refuse_unread(checkpoint: Checkpoint, is_unread: Callable[[str], bool]) -> None:
    if name := next(filter(is_unread, sorted(checkpoint.names)), None):
        raise ModelError(f"{checkpoint.folder}: the configuration has no place for {name}")
