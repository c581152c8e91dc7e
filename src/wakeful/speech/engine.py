"""A loaded Whisper, and the sessions that run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from wakeful.errors import ModelError
from wakeful.graph.protocols import Scratch, Weights
from wakeful.graph.selection import Answer, Query, query_inputs, read_answers
from wakeful.graph.structure import Floats, Segment
from wakeful.models import mel, whisper
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.speech import features
from wakeful.speech.features import Layout, Pooling
from wakeful.speech.tokens import Tokens
from wakeful.weights.checkpoint import Checkpoint

Compiler = Callable[[Segment, Weights], Executable]

_MOST_GUESSED_HEADS = 32  # each takes memory for every token and position


def alignment_heads(
    config: whisper.WhisperConfig, tokens: Tokens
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
        self.tokens = Tokens(checkpoint, config.vocab_size)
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

    def layout(self, samples: Floats, pooling: Pooling | None) -> Layout:
        return Layout.of(len(samples), self.config.max_source_positions, pooling)

    def encode(self, samples: Floats, layout: Layout, scratch: Scratch) -> Floats:
        power = self.spectrogram.run(features.spectrogram_input(samples, layout), {}, scratch)
        step = {"mel": features.log_mel(power["power"]), **layout.encoder_rows()}
        return self.encoder.run(step, {}, scratch)["encoded"]


@dataclass(slots=True)
class Feed:
    """Tokens for one sequence, and what is asked about the rows that they become."""

    lane: "Lane"
    sequence: int  # which of the lane's
    start: int  # the first token's position
    tokens: Sequence[int]
    queries: Sequence[tuple[int, Query]]  # each with the index of its token
    aligned: Sequence[int] = ()  # indices of the tokens whose cross-attention is wanted


@dataclass(slots=True)
class Reply:
    answers: list[Answer]
    attention: Floats  # [aligned tokens, heads, window positions]
    focus: list[int]  # per aligned token: the median of the positions that the heads favour


class Session:
    """The caches of a batch: a lane for each window in flight, each with `width` sequences."""

    def __init__(self, engine: Engine, lanes: int, width: int) -> None:
        self.engine, self.width = engine, width
        self.scratch = Scratch()
        self._alignments = [v.name for v in engine.decoder.graph.outputs if v.axis == "aligned"]
        users = engine.cross_keys, engine.decoder
        self.state = {
            "cross": allocate_cache(engine.config.cross_cache, lanes, users),
            "self": allocate_cache(engine.config.self_cache, lanes * width, users),
        }

    def step(self, feeds: Sequence[Feed]) -> list[Reply]:
        """All the feeds as the rows of one decoder step."""
        rows: list[tuple[int, int, int, int, int]] = []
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
            "aligned_windows": windows[aligned_rows],
            "aligned_window_rows": window_rows[aligned_rows],
            **query_inputs([query for feed in feeds for _, query in feed.queries]),
        }
        outputs = self.engine.decoder.run(step, self.state, self.scratch)
        answers = iter(read_answers(outputs))
        attention = np.hstack([outputs[name] for name in self._alignments])
        positions_per_head = self.engine.config.max_source_positions
        attention = attention.reshape(
            len(aligned), attention.shape[1] // positions_per_head, positions_per_head
        )
        focus = np.sort(attention.argmax(axis=2))[:, attention.shape[1] // 2].tolist()
        replies, first = [], 0
        for feed in feeds:
            own = slice(first, first := first + len(feed.aligned))
            replies.append(Reply([next(answers) for _ in feed.queries], attention[own], focus[own]))
        return replies


@dataclass(eq=False)
class Lane:
    """One window's place in a session."""

    session: Session
    index: int
    draft: "Lane | None" = None  # the same window's place in the draft model's session
    rows: int = 0
    _held: tuple[Floats, Layout] | None = field(default=None, repr=False)

    def hold(self, samples: Floats, layout: Layout) -> None:
        """Encode a window and fill the cross-attention cache, unless it is already there."""
        if self._held and self._held[0] is samples and self._held[1] == layout:
            return
        self._held = None
        session = self.session
        step = {
            "encoded": session.engine.encode(samples, layout, session.scratch),
            "slots": np.full(layout.rows, self.index),
            "entries": np.arange(layout.rows),
            "key_bias": layout.encoder_rows()["key_bias"],
        }
        session.engine.cross_keys.run(step, session.state, session.scratch)
        self.rows, self._held = layout.rows, (samples, layout)

    def copy_sequence(self, source: int, target: int, length: int) -> None:
        first = self.index * self.session.width
        self.session.state["self"].copy_slot(first + source, first + target, length)
