"""A loaded Whisper, and the sessions that run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from wakeful.errors import DeviceMemoryError, ModelError
from wakeful.graph.protocols import Scratch, Weights
from wakeful.graph.selection import Answer, Query, query_inputs, read_answers
from wakeful.graph.structure import Arrays, Floats, Graph
from wakeful.models import mel, whisper
from wakeful.recognizers.whisper import features
from wakeful.recognizers.whisper.features import Pooling, RowLayout
from wakeful.recognizers.whisper.tokens import WhisperTokens
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.runtime.memory import halved
from wakeful.weights.checkpoint import Checkpoint

Compiler = Callable[[Graph, Weights], Executable]

_MOST_GUESSED_HEADS = 32  # each takes memory for every token and position


def alignment_heads(
    config: whisper.WhisperConfig, tokens: WhisperTokens
) -> tuple[Sequence[tuple[int, int]], bool]:
    """Layers and heads, and whether the checkpoint named them."""
    layers, heads = config.decoder_layers, config.decoder_attention_heads
    # Distilled models often keep their teacher's list, which names layers they do not have.
    named = tokens.alignment_heads
    if named and all(0 <= layer < layers and 0 <= head < heads for layer, head in named):
        return named, True
    upper = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
    return upper[:: -(-len(upper) // _MOST_GUESSED_HEADS)], False


class Engine:
    """Holds only what never changes, so any number of threads can share it."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        for_encoding: Compiler,
        for_cache_filling: Compiler,
        for_decoding: Compiler,
    ) -> None:
        self.config = config = whisper.WhisperConfig.from_json(
            checkpoint.config, str(checkpoint.folder / "config.json")
        )
        self.tokens = WhisperTokens(checkpoint, config.vocab_size)
        self.window_samples = config.max_source_positions * features.SAMPLES_PER_POSITION
        named, self.knows_alignment_heads = alignment_heads(config, self.tokens)
        if config.max_target_positions < 16:
            raise ModelError(f"{checkpoint.folder}: max_target_positions leaves no room for text")
        self.spectrogram = for_encoding(*mel.spectrogram(config.num_mel_bins))
        self.encoder = for_encoding(whisper.encoder(config), checkpoint)
        self.decoder = for_decoding(whisper.decoder(config, self.tokens.end, named), checkpoint)
        self.cross_keys = for_cache_filling(whisper.cross_keys(config), checkpoint)

    @property
    def devices(self) -> list[str]:
        programs = self.spectrogram, self.encoder, self.cross_keys, self.decoder
        return list(dict.fromkeys(name for program in programs for name in program.devices))

    def can_draft_for(self, other: "Engine") -> bool:
        def traits(engine: Engine) -> tuple[object, ...]:
            tokens, config = engine.tokens, engine.config
            sizes = config.max_source_positions, config.max_target_positions
            return tokens.size, tokens.end, tokens.first_timestamp, *sizes

        return traits(self) == traits(other)

    def layout(self, samples: Floats, pooling: Pooling | None) -> RowLayout:
        return RowLayout.of(len(samples), self.config.max_source_positions, pooling)

    @property
    def encodes_in_batches(self) -> bool:
        return self.encoder.takes_batches and self.cross_keys.takes_batches

    def encoder_input(self, samples: Floats, layout: RowLayout, scratch: Scratch) -> Arrays:
        power = self.spectrogram.run(features.spectrogram_input(samples, layout), {}, scratch)
        return {"mel": features.log_mel(power["power"]), **layout.encoder_rows()}

    def encode(self, samples: Floats, layout: RowLayout, scratch: Scratch) -> Floats:
        return self.encoder.run(self.encoder_input(samples, layout, scratch), {}, scratch)[
            "encoded"
        ]


@dataclass(slots=True)
class DecoderInput:
    """Tokens for one sequence, and what is asked about the rows that they become."""

    lane: "Lane"
    sequence: int  # which of the lane's
    start: int  # the first token's position
    tokens: Sequence[int]
    queries: Sequence[tuple[int, Query]]  # each with the index of its token
    aligned: Sequence[int] = ()  # indices of the tokens whose focus is wanted
    is_timed: bool = False  # whether all their cross-attention is wanted too


@dataclass(slots=True)
class DecoderOutput:
    answers: list[Answer]
    attention: Floats | None  # if timed: [aligned tokens, heads, window positions]
    focus: list[int]  # per aligned token: the median of the positions that the heads favour


class WhisperSession:
    """The caches of a batch: a lane for each window in flight, each with `width` sequences."""

    def __init__(self, engine: Engine, lanes: int, width: int) -> None:
        self.engine, self.width = engine, width
        self.scratch, self._most_encoded = Scratch(), lanes
        outputs = engine.decoder.graph.outputs
        self._foci, self._alignments = (
            [v.name for v in outputs if v.axis == axis] for axis in ("aligned", "timed")
        )
        self.unencoded: dict[Lane, tuple[Floats, RowLayout]] = {}
        users = engine.cross_keys, engine.decoder
        self.state = {
            "cross": allocate_cache(engine.config.cross_cache, lanes, users),
            "self": allocate_cache(engine.config.self_cache, lanes * width, users),
        }

    def step(self, feeds: Sequence[DecoderInput]) -> list[DecoderOutput]:
        """All the feeds as the rows of one decoder step."""
        self.encode_waiting()
        rows: list[tuple[int, int, int, int, int]] = []
        timed: list[int] = []
        picked: list[int] = []
        aligned: list[int] = []
        for feed in feeds:
            lane, first = feed.lane, len(rows)
            slot = lane.index * self.width + feed.sequence
            rows += [
                (token, position, slot, lane.index, lane.rows)
                for position, token in enumerate(feed.tokens, feed.start)
            ]
            picked += [first + index for index, _ in feed.queries]
            timed += range(len(aligned), len(aligned) + len(feed.aligned) * feed.is_timed)
            aligned += [first + index for index in feed.aligned]
        tokens, positions, slots, windows, window_rows = np.array(rows, np.int32).T
        aligned_rows = np.array(aligned, np.int32)
        step = {
            "tokens": tokens,
            "positions": positions,
            "slots": slots,
            "key_counts": positions + 1,
            "windows": windows,
            "window_rows": window_rows,
            "picked": np.array(picked, np.int32),
            "aligned": aligned_rows,
            "timed": np.array(timed, np.int32),
            "aligned_windows": windows[aligned_rows],
            "aligned_window_rows": window_rows[aligned_rows],
            **query_inputs([query for feed in feeds for _, query in feed.queries]),
        }
        outputs = self.engine.decoder.run(step, self.state, self.scratch)
        answers = iter(read_answers(outputs))
        peaks = np.sort(np.concatenate([outputs[name] for name in self._foci], axis=1))
        focus, replies, first, first_timed = peaks[:, peaks.shape[1] // 2].tolist(), [], 0, 0
        for feed in feeds:
            own, attention = slice(first, first := first + len(feed.aligned)), None
            if feed.is_timed:
                part = slice(first_timed, first_timed := first_timed + len(feed.aligned))
                attention = np.hstack([outputs[name][part] for name in self._alignments])
                attention = attention.reshape(len(attention), peaks.shape[1], -1)
            replies.append(
                DecoderOutput([next(answers) for _ in feed.queries], attention, focus[own])
            )
        return replies

    def encode_waiting(self) -> None:
        """Fill the cross-attention cache of each lane that has been given a new window."""
        waiting, self.unencoded = self.unencoded, {}
        if waiting:
            for lane in waiting:
                lane.held = None
            self._encode([(lane.index, *window) for lane, window in waiting.items()])
            for lane, window in waiting.items():
                lane.held = window

    def _encode(self, windows: Sequence[tuple[int, Floats, RowLayout]]) -> None:
        engine, scratch = self.engine, self.scratch
        steps = [
            engine.encoder_input(samples, layout, scratch)
            | {"slots": np.full(layout.rows, slot), "entries": np.arange(layout.rows)}
            for slot, samples, layout in windows
        ]
        if not engine.encodes_in_batches:
            for step in steps:
                encoded = engine.encoder.run(step, {}, scratch)
                engine.cross_keys.run(step | encoded, self.state, scratch)
        while engine.encodes_in_batches and steps:
            some = steps[: self._most_encoded]
            try:
                outputs = zip(some, engine.encoder.run_batch(some, {}), strict=True)
                engine.cross_keys.run_batch([step | made for step, made in outputs], self.state)
                del steps[: len(some)]
            except DeviceMemoryError as error:
                self._most_encoded = halved(len(some), "windows encoded together", error)


@dataclass(eq=False)
class Lane:
    """One window's place in a session."""

    session: WhisperSession
    index: int
    draft: "Lane | None" = None  # the same window's place in the draft model's session
    rows: int = 0
    held: tuple[Floats, RowLayout] | None = field(default=None, repr=False)

    def hold(self, samples: Floats, layout: RowLayout) -> None:
        """Have a window encoded by the next step, unless it is already there."""
        session, self.rows = self.session, layout.rows
        session.unencoded.pop(self, None)
        if not (self.held and self.held[0] is samples and self.held[1] == layout):
            session.unencoded[self] = samples, layout
            if not session.engine.encodes_in_batches:
                session.encode_waiting()

    def copy_sequence(self, source: int, target: int, length: int) -> None:
        first = self.index * self.session.width
        self.session.state["self"].copy_slot(first + source, first + target, length)
