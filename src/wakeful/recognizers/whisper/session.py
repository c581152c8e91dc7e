"""The KV caches of a batch of windows, and one decoder step over them."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import DeviceMemoryError
from wakeful.graph.protocols import Scratch, Shrinking
from wakeful.graph.selection import Answer, Query, query_inputs, read_answers
from wakeful.graph.structure import Arrays, Floats
from wakeful.recognizers.whisper.features import RowLayout
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.runtime.executable import allocate_cache, run_in_series
from wakeful.runtime.memory import halved
from wakeful.speech.recognizer import T

_ENCODING_SHARE, _MANY_TOKENS = 0.65, 130  # of a window's time, and of its text
_MAX_SPARE_ROWS = 128  # that a lane's cross-attention cache keeps from a longer window


@dataclass(slots=True)
class DecoderInput:
    """Tokens for one sequence, and what is asked about the rows that they become."""

    lane: "Lane"
    sequence: int  # which of the lane's
    start: int  # the first token's position
    tokens: Sequence[int]
    queries: Sequence[tuple[int, Query]]  # each with the index of its token
    aligned: Sequence[int] = ()  # indices of the tokens whose attention peak is wanted
    is_timed: bool = False  # whether all their cross-attention is wanted too


@dataclass(slots=True)
class DecoderOutput:
    answers: list[Answer]
    attention: Floats | None  # if timed: [aligned tokens, heads, the lane's rows]
    attention_peaks: list[int]  # per aligned token: the median of the heads' peak positions


Steps: TypeAlias = Generator[Sequence[DecoderInput], list[DecoderOutput], T]
"""A window's `Work`, as Whisper's decoder steps."""


@dataclass(frozen=True)
class MergedWindow:
    """The merging encoder's output, from which a lane can be filled more than once."""

    samples: Floats
    layout: RowLayout
    encoded: Floats
    log_sizes: Floats  # [rows, 1]: of the number of positions that each stands for


class WhisperSession:
    """A lane for each window in flight, each with `width` sequences."""

    def __init__(
        self,
        network: WhisperNetwork,
        lanes: int,
        width: int,
        drafts: "WhisperSession | None" = None,
    ) -> None:
        self.network, self.width, self.scratch = network, width, Scratch()
        self.lanes: list[Lane] = [
            Lane(self, at, drafts.lanes[at] if drafts else None) for at in range(lanes)
        ]
        outputs = network.decoder.graph.outputs
        self._peak_names = [value.name for value in outputs if value.axis == "aligned"]
        self._attention_names = [value.name for value in outputs if value.axis == "timed"]
        self.unencoded: dict[Lane, tuple[Floats, RowLayout]] = {}
        self._max_encoded_together = lanes
        users = network.cross_keys, network.decoder
        self.state = {
            "cross": allocate_cache(network.config.cross_cache, lanes, users),
            "self": allocate_cache(network.config.self_cache, lanes * width, users),
        }

    def step(
        self, waiting: Mapping["Lane", Sequence[DecoderInput]]
    ) -> dict["Lane", list[DecoderOutput]]:
        """One step of the draft model if any window waits for that, and else of the main one."""
        drafting = {lane: own for lane, own in waiting.items() if own[0].lane is not lane}
        chosen = drafting or waiting
        inputs = [given for own in chosen.values() for given in own]
        outputs = iter(inputs[0].lane.session.decode(inputs))
        return {lane: [next(outputs) for _ in own] for lane, own in chosen.items()}

    def share_done(self, lane: "Lane", need: Sequence[DecoderInput]) -> float:
        if not lane.held:
            return 0.0
        return _ENCODING_SHARE + (1 - _ENCODING_SHARE) * min(need[0].start / _MANY_TOKENS, 0.9)

    def decode(self, inputs: Sequence[DecoderInput]) -> list[DecoderOutput]:
        """Run all the inputs as the rows of one decoder step."""
        self.encode_waiting()
        outputs = self.network.decoder.run(self._rows_of(inputs), self.state, self.scratch)
        answers = iter(read_answers(outputs))
        peaks = np.concatenate([outputs[name] for name in self._peak_names], axis=1).tolist()
        medians = [sorted(heads)[len(heads) // 2] for heads in peaks]
        results, next_aligned, next_timed = [], 0, 0
        for given in inputs:
            count, attention = len(given.aligned), None
            if given.is_timed:
                layers = [outputs[name][next_timed:][:count] for name in self._attention_names]
                shape = count, -1, self.network.config.max_source_positions
                attention = np.hstack([a.reshape(shape)[..., : given.lane.rows] for a in layers])
                next_timed += count
            own_peaks = medians[next_aligned : next_aligned + count]
            next_aligned += count
            if given.lane.sizes is not None:
                own_peaks = [given.lane.centres[row] for row in own_peaks]
            own_answers = [next(answers) for _ in given.queries]
            results.append(DecoderOutput(own_answers, attention, own_peaks))
        return results

    def _rows_of(self, inputs: Sequence[DecoderInput]) -> Arrays:
        rows: list[tuple[int, int, int, int, int]] = []
        timed: list[int] = []
        picked: list[int] = []
        aligned: list[int] = []
        for given in inputs:
            lane, first = given.lane, len(rows)
            slot = lane.index * self.width + given.sequence
            rows += [
                (token, position, slot, lane.index, lane.rows)
                for position, token in enumerate(given.tokens, given.start)
            ]
            picked += [first + index for index, _ in given.queries]
            if given.is_timed:
                timed += range(len(aligned), len(aligned) + len(given.aligned))
            aligned += [first + index for index in given.aligned]
        tokens, positions, slots, windows, window_rows = np.array(rows, np.int32).T.copy()
        aligned_rows = np.array(aligned, np.int32)
        return {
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
            **query_inputs([query for given in inputs for _, query in given.queries]),
        }

    def encode_merged(self, samples: Floats, layout: RowLayout) -> MergedWindow:
        network = self.network
        assert network.merging_encoder
        step = network.encoder_input(samples, layout, self.scratch)
        outputs = network.merging_encoder.run(step, {}, self.scratch)
        return MergedWindow(samples, layout, outputs["encoded"], outputs["merged_bias"])

    def encode_waiting(self) -> None:
        """Fill the cross-attention cache of each lane that has been given a new window."""
        network, waiting, self.unencoded = self.network, self.unencoded, {}
        steps = []
        for lane, (samples, layout) in waiting.items():
            lane.held, lane.rows, lane.sizes = None, layout.rows, None
            if layout.merges and network.merging_encoder:
                lane.hold_merged(self.encode_merged(samples, layout))
            else:
                steps.append(network.encoder_input(samples, layout, self.scratch) | lane.places())
        while together := steps[: self._max_encoded_together]:
            try:
                programs = network.encoder, network.cross_keys
                run_in_series(programs, together, self.state, self.scratch)
                del steps[: len(together)]
            except DeviceMemoryError as error:
                what = "windows encoded together"
                self._max_encoded_together = halved(len(together), what, error)
        for lane, window in waiting.items():
            lane.held = window
            lane.shrink()


@dataclass(eq=False)
class Lane:
    """One window's place in a session."""

    session: WhisperSession
    index: int
    draft: "Lane | None" = None  # the same window's place in the draft model's session
    rows: int = 0
    held: tuple[Floats, RowLayout] | None = field(default=None, repr=False)
    # Where rows were merged: the positions that each stands for, and the one in their middle.
    sizes: NDArray[np.intp] | None = None
    centres: Sequence[int] = ()
    _most_rows: int = 0
    _last_sequence: int = 0  # that has been written

    def shrink(self) -> None:
        """Free the cache pages that earlier windows used for more rows, beams or samples."""
        cross, own = self.session.state["cross"], self.session.state["self"]
        self._most_rows = max(self._most_rows, self.rows)
        if self._most_rows > self.rows + _MAX_SPARE_ROWS and isinstance(cross, Shrinking):
            cross.shrink(self.index, self.rows)
            self._most_rows = self.rows
        if self._last_sequence and isinstance(own, Shrinking):
            for sequence in range(1, self._last_sequence + 1):
                own.shrink(self.index * self.session.width + sequence, 0)
            self._last_sequence = 0

    def note_merged(self, log_sizes: Floats) -> None:
        self.sizes = sizes = np.rint(np.exp(log_sizes)).astype(np.intp)
        self.rows, self.centres = len(sizes), (sizes.cumsum() - (sizes + 1) // 2).tolist()

    def rows_at(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """The row that stands for each of some positions of the sound."""
        if self.sizes is None:
            return positions
        return np.repeat(np.arange(self.rows), self.sizes)[positions]

    def places(self) -> Arrays:
        return {"slots": np.full(self.rows, self.index), "entries": np.arange(self.rows)}

    def hold(self, samples: Floats, layout: RowLayout) -> None:
        """Make sure that the next step finds this window in the cross-attention cache."""
        session = self.session
        session.unencoded.pop(self, None)
        if not (self.held and self.held[0] is samples and self.held[1] == layout):
            session.unencoded[self] = samples, layout
            encoder = session.network.encoder
            if not (encoder.takes_batches or encoder.overlaps_steps):  # then waiting gains nothing
                session.encode_waiting()

    def hold_merged(self, window: MergedWindow) -> None:
        self.note_merged(window.log_sizes[:, 0])
        self._fill(window.encoded, window.log_sizes)
        self.held = window.samples, window.layout
        self.shrink()

    def hold_span(self, window: MergedWindow, first: int, end: int) -> None:
        """Let the decoder see only these positions of the sound, and the padding."""
        ends = np.rint(np.exp(window.log_sizes[:, 0])).cumsum()
        is_seen = (ends > first) & (ends <= end) | (ends > window.layout.sounding)
        self.rows, self.sizes = int(is_seen.sum()), None
        self._fill(window.encoded[is_seen], window.log_sizes[is_seen])

    def _fill(self, encoded: Floats, key_bias: Floats) -> None:
        session, self.held = self.session, None
        session.unencoded.pop(self, None)
        step = {"encoded": encoded, "key_bias": key_bias, **self.places()}
        session.network.cross_keys.run(step, session.state, session.scratch)

    def copy_sequence(self, source: int, target: int, length: int) -> None:
        first = self.index * self.session.width
        self._last_sequence = max(self._last_sequence, target)
        self.session.state["self"].copy_slot(first + source, first + target, length)
