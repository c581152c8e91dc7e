"""A loaded language model, and one step of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.language.decoder import CHUNK, LanguageModelSpec
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.runtime.memory import BatchLimit
from wakeful.text import steps
from wakeful.text.prefix_cache import PrefixCache, Slot
from wakeful.text.steps import Scores, TokenSpan

# Enough for the scheduler to find work for the NPU, and few enough to bound their memory.
_CHUNKS_IN_FLIGHT = 8
_STEPS_AHEAD = 8  # that a GPU takes between two copies to the host


@dataclass(eq=False, slots=True)
class StepInput:
    """Tokens that follow those in a slot. `TokenSpan` explains the counts."""

    slot: Slot
    tokens: Sequence[int]
    scored_rows: int
    candidates: int
    is_prompt: bool = True
    banned: Sequence[NDArray[np.int32]] = ()
    # If it is one token, and only the best that follows is wanted: how many steps may be taken.
    # The engine then adds the tokens that it has fed, which are checked as a draft's are.
    greedy_steps: int = 0

    def spans(self, length: int, can_ban: bool) -> list[TokenSpan]:
        """A program that cannot ban tokens gives all the logits instead."""
        candidates = self.candidates if can_ban or not self.banned else 0
        slot, start = self.slot, len(self.slot.tokens)
        history = None if slot.snapshots is None else slot.snapshots[start]
        spans = []
        for first in range(0, len(self.tokens), length):
            tokens = self.tokens[first : first + length]
            after = len(self.tokens) - first - len(tokens)
            scored_rows = min(len(tokens), max(0, self.scored_rows - after))
            banned = self.banned[-scored_rows:] if scored_rows else ()
            spans.append(
                TokenSpan(
                    slot.index, start + first, tokens, scored_rows, candidates, history, banned
                )
            )
        return spans


class Prefill(NamedTuple):
    """A program for prompts on an accelerator. It shares the host's cache."""

    program: Executable
    min_tokens: int  # a shorter prompt is quicker on the host


class TextEngine:
    """Steps a model. It owns the KV cache, so one thread at a time may use it."""

    def __init__(
        self,
        model: LanguageModelSpec,
        program: Executable,
        slots: int,
        prefill: Prefill | None = None,
    ) -> None:
        self.model, self.program, self.prefill, self._slots = model, program, prefill, slots
        self._state = {s.name: allocate_cache(s, slots, [program]) for s in model.graph.caches}
        self.row_limit = BatchLimit(CHUNK * _CHUNKS_IN_FLIGHT, "tokens read together")
        self.reset()

    @property
    def rows_per_step(self) -> int:
        return CHUNK * (_CHUNKS_IN_FLIGHT if self.prefill else 1)

    def reset(self) -> None:
        self.scratch = Scratch()
        self.prefixes = PrefixCache(self._slots, self._state, self.model.history)

    def step(self, inputs: Sequence[StepInput]) -> dict[StepInput, tuple[list[Scores], list[str]]]:
        """Run the inputs and extend their slots. Each gets its scores and the devices it ran on."""
        if self._can_run_ahead(inputs):
            return self._run_ahead(inputs)
        answers = {}
        if self.prefill and len(self.prefill.program.devices) == 1:  # its accelerator has failed
            self.prefill = None
        for step_input in inputs:
            if (
                self.prefill
                and step_input.is_prompt
                and len(step_input.tokens) >= self.prefill.min_tokens
            ):
                program = self.prefill.program
                answers[step_input] = self._run_chunks(program, step_input), program.devices
        if rest := [step_input for step_input in inputs if step_input not in answers]:
            # An NPU's short list of tokens may hold none that is allowed.
            can_ban = self.program.devices == [self.program.plan.host.name]
            spans = [span for one in rest for span in one.spans(len(one.tokens), can_ban)]
            outputs = self.program.run(steps.inputs(self.model, spans), self._state, self.scratch)
            results = steps.scores(spans, outputs), steps.snapshots(self.model, spans, outputs)
            for step_input, scores, snapshots in zip(rest, *results, strict=True):
                step_input.slot.extend(step_input.tokens, snapshots)
                answers[step_input] = scores, self.program.devices
        return answers

    def _can_run_ahead(self, inputs: Sequence[StepInput]) -> bool:
        """A convolution's state would have to go through the host."""
        steps_allowed = min((one.greedy_steps for one in inputs), default=0)
        is_plain = not self.model.history[0] and not self.model.takes_embeddings
        return self.program.takes_batches and is_plain and steps_allowed > 1

    def _run_ahead(
        self, inputs: Sequence[StepInput]
    ) -> dict[StepInput, tuple[list[Scores], list[str]]]:
        count = min(_STEPS_AHEAD, *(one.greedy_steps for one in inputs))
        step = steps.inputs(self.model, [span for one in inputs for span in one.spans(1, True)])
        step["frequencies"] = np.tile(self.model.frequencies, (len(inputs), 1))
        outputs = self.program.run_ahead(
            step, self._state, self.scratch, steps.advance_greedily, count
        )
        answers = {}
        for row, one in enumerate(inputs):
            ids, logprobs = outputs["ids"][:, row, :1], outputs["logprobs"][:, row, :1]
            one.tokens, one.scored_rows = [*one.tokens, *ids[:-1, 0].tolist()], count
            one.slot.extend(one.tokens, {})
            answers[one] = list(map(Scores, ids, logprobs)), self.program.devices
        return answers

    def _run_chunks(self, program: Executable, step_input: StepInput) -> list[Scores]:
        model, spans = self.model, step_input.spans(CHUNK, can_ban=False)
        chunks = [steps.inputs(model, [span]) for span in spans]
        results = program.run_chunks(chunks, self._state, self.scratch, steps.carried(model))
        scores: list[Scores] = []
        snapshots: dict[int, Floats] = {}
        for span, outputs in zip(spans, results, strict=True):
            scores += steps.scores([span], outputs)[0]
            snapshots |= steps.snapshots(model, [span], outputs)[0]
        step_input.slot.extend(step_input.tokens, snapshots)
        return scores
