"""The KV caches of a batch of windows, and one decoder step over them."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from wakeful.defaults import WINDOWS_ENCODED_TOGETHER
from wakeful.graph.protocols import Scratch, Shrinking
from wakeful.graph.selection import Answer, Query, query_inputs, read_answers
from wakeful.graph.structure import Arrays, Floats
from wakeful.recognizers.whisper import run_ahead
from wakeful.recognizers.whisper.features import RowLayout
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.rules import Hypothesis, TimestampState, best_with_logprobs
from wakeful.recognizers.whisper.run_ahead import GreedyAdvance
from wakeful.runtime.executable import allocate_cache, run_in_series
from wakeful.runtime.memory import BatchLimit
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
    ahead_from: TimestampState | None = None  # if the device is to go on greedily by itself


@dataclass(slots=True)
class DecoderOutput:
    answers: list[Answer]
    attention: Floats | None  # if timed: [aligned tokens, heads, the lane's rows]
    attention_peaks: list[int]  # per aligned token: the median of the heads' peak positions
    ahead: Hypothesis | None = None  # in place of all those: the tokens that the device chose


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
        self._encoding = BatchLimit(WINDOWS_ENCODED_TOGETHER, "windows encoded together")
        self._decoding = BatchLimit(lanes, "windows decoded together")
        self.runs_ahead = network.decoder.takes_batches and not network.merging_encoder
        self._advance = GreedyAdvance(network.tokens, network.config.max_target_positions)
        self._single_steps = 0  # since it last ran ahead
        users = network.cross_keys, network.decoder
        self.state = {
            "cross": allocate_cache(network.config.cross_cache, lanes, users),
            "self": allocate_cache(network.config.self_cache, lanes * width, users),
        }

    def step(
        self, waiting: Mapping["Lane", Sequence[DecoderInput]]
    ) -> dict["Lane", list[DecoderOutput]]:
        """One step of the draft model if any window waits for that, and else of the main one."""
        if self.unencoded and self.network.encoder.takes_batches:
            self.encode_waiting()
            return {}  # more windows may be ready by the time that the device is
        drafting = {lane: own for lane, own in waiting.items() if own[0].lane is not lane}
        chosen = drafting or self._next_in_turn(waiting)

        def answers(count: int) -> dict[Lane, list[DecoderOutput]]:
            lanes = list(islice(chosen, count))
            inputs = [given for lane in lanes for given in chosen[lane]]
            outputs = iter(inputs[0].lane.session.decode(inputs))
            return {lane: [next(outputs) for _ in chosen[lane]] for lane in lanes}

        return self._decoding.run(answers, len(chosen))

    def _next_in_turn(
        self, waiting: Mapping["Lane", Sequence[DecoderInput]]
    ) -> Mapping["Lane", Sequence[DecoderInput]]:
        """Lanes that take single steps go first, so that new windows join those that run ahead,
        but only until they have had as many steps."""
        single = {lane: own for lane, own in waiting.items() if not own[0].ahead_from}
        self._single_steps += 1
        if len(single) == len(waiting) or (single and self._single_steps <= run_ahead.STEPS):
            return single
        self._single_steps = 0
        return {lane: own for lane, own in waiting.items() if lane not in single}

    def share_done(self, lane: "Lane", need: Sequence[DecoderInput]) -> float:
        if not lane.held:
            return 0.0
        return _ENCODING_SHARE + (1 - _ENCODING_SHARE) * min(need[0].start / _MANY_TOKENS, 0.9)

    def decode(self, inputs: Sequence[DecoderInput]) -> list[DecoderOutput]:
        """Run all the inputs as the rows of one decoder step."""
        self.encode_waiting()
        if states := [given.ahead_from for given in inputs if given.ahead_from]:
            return self._run_ahead(self._rows_of(inputs) | run_ahead.state_inputs(states))
        outputs = self.network.decoder.run(self._rows_of(inputs), self.state, self.scratch)
        answers = iter(read_answers(outputs))
        medians = self._median_peaks(outputs).tolist()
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

    def _median_peaks(self, outputs: Arrays) -> NDArray[np.int32]:
        peaks = np.concatenate([outputs[name] for name in self._peak_names], axis=-1)
        return np.sort(peaks)[..., peaks.shape[-1] // 2]

    def _run_ahead(self, step: Arrays) -> list[DecoderOutput]:
        decoder, memory = self.network.decoder, (self.state, self.scratch)
        outputs = decoder.run_ahead(step, *memory, self._advance, run_ahead.STEPS)
        columns = *best_with_logprobs(outputs, self.network.tokens.end), self._median_peaks(outputs)
        by_row = zip(*(map(tuple, column.T.tolist()) for column in columns), strict=True)
        return [
            DecoderOutput(
                [], None, [], Hypothesis(tokens, attention_peaks=peaks, logprobs=logprobs)
            )
            for tokens, logprobs, peaks in by_row
        ]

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
        (step,) = network.encoder_inputs([(samples, layout)], self.scratch)
        outputs = network.merging_encoder.run(step, {}, self.scratch)
        return MergedWindow(samples, layout, outputs["encoded"], outputs["merged_bias"])

    def encode_waiting(self) -> None:
        """Fill the cross-attention cache of each lane that has been given a new window."""
        network, waiting, self.unencoded = self.network, self.unencoded, {}
        plain = []
        for lane, (samples, layout) in waiting.items():
            lane.held, lane.rows, lane.sizes = None, layout.rows, None
            if layout.merges and network.merging_encoder:
                lane.hold_merged(self.encode_merged(samples, layout))
            else:
                plain.append(lane)

        def encode_first(count: int) -> None:
            inputs = network.encoder_inputs([waiting[lane] for lane in plain[:count]], self.scratch)
            steps = [own | lane.places() for own, lane in zip(inputs, plain, strict=False)]
            run_in_series((network.encoder, network.cross_keys), steps, self.state, self.scratch)
            del plain[:count]

        while plain:
            self._encoding.run(encode_first, len(plain))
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
