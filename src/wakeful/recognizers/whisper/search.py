"""Ways to find a window's tokens: greedy with or without drafts, sampling, and beam search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeful.graph.selection import Answer, Candidate, Query
from wakeful.recognizers.whisper.drafts import Drafter
from wakeful.recognizers.whisper.rules import Hypothesis, Rules
from wakeful.recognizers.whisper.session import DecoderInput, DecoderOutput, Lane, Steps

_LOOP_REPEATS = 4
_LOOP_TOKENS = 24
_SURE_LOGPROB = math.log(0.9)


def is_looping(tokens: Sequence[int]) -> bool:
    """Whether the tokens end in many exact repeats. Repeated sentences that the model really
    hears have rising timestamps between them, and so are not exact."""
    longest = len(tokens) // _LOOP_REPEATS
    if not longest or tokens[-1] not in tokens[-1 - longest : -1]:
        return False
    for period in range(1, longest + 1):
        if tokens[-1] == tokens[-1 - period]:
            run = max(period * _LOOP_REPEATS, _LOOP_TOKENS)
            if len(tokens) >= run and tokens[-run:-period] == tokens[period - run :]:
                return True
    return False


def _outcomes(outputs: Sequence[DecoderOutput]) -> list[tuple[Answer, int]]:
    return [
        pair
        for output in outputs
        for pair in zip(output.answers, output.attention_peaks, strict=True)
    ]


@dataclass
class Search:
    """One pass over the window that `lane` holds."""

    lane: Lane
    rules: Rules
    prompt: list[int]
    max_tokens: int
    stops_loops: bool
    length_penalty: float | None = None
    # These are known after the first step.
    no_speech_prob: float = 0.0
    sure_language: str | None = None  # the one that Whisper would have named, if it was sure

    def _is_over(self, tokens: Sequence[int]) -> bool:
        return (
            tokens[-1] == self.rules.tokens.end
            or len(tokens) >= self.max_tokens
            or (self.stops_loops and len(tokens) >= _LOOP_TOKENS and is_looping(tokens))
        )

    def prefill(
        self, queries: list[Query], draft: Sequence[int] = ()
    ) -> Steps[list[tuple[Answer, int]]]:
        """Feed the prompt. With a draft, the queries go with successive rows; else with one."""
        tokens, last = self.rules.tokens, len(self.prompt) - 1
        silence = Query((0, tokens.size, tokens.size, tokens.size), probe=tokens.no_speech)
        asked = [(last + (index if draft else 0), query) for index, query in enumerate(queries)]
        aligned = [index for index, _ in asked]
        asked.append((self.prompt.index(tokens.start), silence))
        (output,) = yield [DecoderInput(self.lane, 0, 0, [*self.prompt, *draft], asked, aligned)]
        after_start = output.answers.pop()
        self.no_speech_prob = math.exp(min(0.0, after_start.probed))
        for logprob, token in after_start.best(0):
            if logprob >= _SURE_LOGPROB:
                self.sure_language = tokens.language_of(token)
        return _outcomes([output])

    def _feed(self, sequence: int, hypothesis: Hypothesis, query: Query) -> DecoderInput:
        position = len(self.prompt) + len(hypothesis.tokens) - 1
        return DecoderInput(
            self.lane, sequence, position, hypothesis.tokens[-1:], [(0, query)], [0]
        )

    def _best(self, hypotheses: Sequence[Hypothesis]) -> Hypothesis:
        def score(hypothesis: Hypothesis) -> tuple[bool, float]:
            ended = hypothesis.tokens[-1] == self.rules.tokens.end
            length = max(1, len(hypothesis.tokens) - ended)
            penalty = self.length_penalty
            divisor = length if penalty is None else ((5 + length) / 6) ** penalty
            return ended, hypothesis.logprob / divisor

        return max(hypotheses, key=score)

    def greedy(self, drafter: Drafter | None = None) -> Steps[Hypothesis]:
        """Take the best token each time. A draft is checked in fewer steps, to the same result."""
        rules, so_far = self.rules, Hypothesis()
        while True:
            room = self.max_tokens - len(so_far.tokens) - 1
            guesses = (yield from drafter.guess(so_far, room)) if drafter else []
            draft = [guess.tokens[-1] for guess in guesses]
            queries = [rules.query(hypothesis) for hypothesis in (so_far, *guesses)]
            if (
                so_far.tokens
                and not draft
                and self.lane.session.runs_ahead
                and rules.has_steady_bans
            ):
                so_far = yield from self._run_ahead(so_far, queries[0])
                if ended := self._ended(so_far):
                    return ended
                continue
            if so_far.tokens:
                start = len(self.prompt) + len(so_far.tokens) - 1
                fed = [so_far.tokens[-1], *draft]
                asked = list(enumerate(queries))
                answers = _outcomes(
                    (yield [DecoderInput(self.lane, 0, start, fed, asked, range(len(fed)))])
                )
            else:
                answers = yield from self.prefill(queries, draft)
            for (answer, peak), drafted in zip(answers, [*draft, None], strict=True):
                so_far = rules.extend(so_far, rules.best(answer)[0], peak)
                if ended := self._ended(so_far):
                    return ended
                if so_far.tokens[-1] != drafted:
                    break

    def _ended(self, so_far: Hypothesis) -> Hypothesis | None:
        if self._is_over(so_far.tokens):
            return so_far
        if not self.rules.is_complete(so_far.tokens):
            return None
        end = Candidate(0.0, self.rules.tokens.end)
        return self.rules.extend(so_far, end, so_far.attention_peaks[-1])

    def _run_ahead(self, so_far: Hypothesis, query: Query) -> Steps[Hypothesis]:
        """Many greedy steps at once, kept as far as the first that ends the search."""
        feed = self._feed(0, so_far, query)
        feed.ahead_from = self.rules.timestamp_state(so_far)
        (output,) = yield [feed]
        more, tokens = output.ahead, list(so_far.tokens)
        assert more
        for token in more.tokens:
            tokens.append(token)
            if self._is_over(tokens) or self.rules.is_complete(tokens):
                break
        return self.rules.extend_by_many(so_far, more, len(tokens) - len(so_far.tokens))

    def sample(
        self, temperature: float, count: int, random: np.random.Generator
    ) -> Steps[Hypothesis]:
        def query(hypothesis: Hypothesis) -> Query:
            return self.rules.query(hypothesis, 1, temperature, random.random(dtype=np.float32))

        alive = dict.fromkeys(range(count), Hypothesis())
        answers = yield from self.prefill([query(hypothesis) for hypothesis in alive.values()])
        for sequence in range(1, count):
            self.lane.copy_sequence(0, sequence, len(self.prompt))
        finished = []
        while True:
            for sequence, (answer, peak) in zip(list(alive), answers, strict=True):
                drawn = self.rules.drawn(answer, random.random())
                alive[sequence] = self.rules.extend(alive[sequence], drawn, peak)
                if self._is_over(alive[sequence].tokens):
                    finished.append(alive.pop(sequence))
            if not alive:
                return self._best(finished)
            outputs = yield [self._feed(at, so_far, query(so_far)) for at, so_far in alive.items()]
            answers = _outcomes(outputs)

    def beam(self, width: int, patience: float) -> Steps[Hypothesis]:
        rules, enough = self.rules, max(1, round(width * patience))
        beams = {0: Hypothesis()}
        answers = yield from self.prefill([rules.query(Hypothesis(), width + 1)])
        finished: list[Hypothesis] = []
        while True:
            options = [
                (so_far.logprob + candidate.logprob, sequence, candidate, peak)
                for (sequence, so_far), (answer, peak) in zip(beams.items(), answers, strict=True)
                for candidate in rules.best(answer, width + 1)
            ]
            survivors: list[tuple[int, Hypothesis]] = []
            for _, parent, candidate, peak in sorted(options, key=lambda option: -option[0]):
                child = rules.extend(beams[parent], candidate, peak)
                if self._is_over(child.tokens):
                    finished.append(child)
                else:
                    survivors.append((parent, child))
                if len(survivors) == width or len(finished) == enough:
                    break
            if len(finished) == enough or not survivors:
                return self._best(finished)
            beams = self._assign_caches(survivors, width)
            outputs = yield [
                self._feed(sequence, so_far, rules.query(so_far, width + 1))
                for sequence, so_far in beams.items()
            ]
            answers = _outcomes(outputs)

    def _assign_caches(
        self, survivors: list[tuple[int, Hypothesis]], width: int
    ) -> dict[int, Hypothesis]:
        """Give each beam a KV cache: a parent's first child keeps its, and the others copy it."""
        vacant = sorted(set(range(width)) - {parent for parent, _ in survivors})
        beams: dict[int, Hypothesis] = {}
        for parent, child in survivors:
            sequence = vacant.pop() if parent in beams else parent
            if sequence != parent:
                self.lane.copy_sequence(parent, sequence, len(self.prompt) + len(child.tokens) - 1)
            beams[sequence] = child
        return beams
