"""One pass over a live phrase, which must go on from the words already committed."""

from dataclasses import dataclass, field, replace

import numpy as np

from wakeful.recognizers.whisper import cutoffs
from wakeful.recognizers.whisper.attempts import Attempt, DecodingContext, is_below
from wakeful.recognizers.whisper.fallback import FallbackDecoder, max_tokens
from wakeful.recognizers.whisper.rules import Hypothesis, Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.session import Lane, Steps
from wakeful.recognizers.whisper.terms import respell
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.speech.accounting import WindowResult
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.repair import Ladder, Problem, Repair
from wakeful.speech.vocabulary import Vocabulary

_WORD_SECONDS = 0.3
_MAX_REDONE_TOKENS = 4  # before a skip; so few are decoded again, rather than cut off from the rest


def wake_prompt(tokens: WhisperTokens, phrase: str) -> tuple[int, ...]:
    """Earlier text that teaches the model an English wake phrase's spelling.

    The phrase must not come last: the model would leave it out, as if it had written it already.
    Nor may it come twice: "Hey, computers" would then be written as "Hey computer".
    """
    phrase = phrase.strip(" ,.!?")
    phrase = phrase[:1].upper() + phrase[1:]
    return tuple(tokens.encode(f" {phrase}, hello. Thank you."))


@dataclass(frozen=True)
class LiveAttempt(Attempt):
    """Its window includes the phrases before. Its `result` follows its own `new_tokens`."""

    live: LivePass = field(kw_only=True)
    kept: int | None = None  # how many of its tokens come before the result, if not all

    @property
    def has_trusted_text(self) -> bool:
        has_text = len(self.hypothesis.tokens) > 1
        return bool(self.live.committed) or (self.ended and has_text and not self.is_improbable)

    @property
    def new_tokens(self) -> tuple[int, ...]:
        """Those after the committed ones. A loop is cut where three tokens first come again."""
        new = tuple(self.tokens.text_only(self.hypothesis.tokens)) if self.has_trusted_text else ()
        if self.ended or self.kept is not None:
            return new[: self.kept]
        triples = list(zip(new, new[1:], new[2:], strict=False))
        end = next((at for at, triple in enumerate(triples) if triple in triples[:at]), len(new))
        return new[: self.tokens.whole_words(new, end)]

    @property
    def first_doubted(self) -> int | None:
        """Among the new tokens. With the rest of its phrase, such a word is often heard anew."""
        found = enumerate(zip(self.new_tokens, self.hypothesis.logprobs, strict=False))
        doubted = (
            at
            for at, (token, logprob) in found
            if logprob < cutoffs.CLEAR_LOGPROB and self.tokens.is_spoken(token)
        )
        return next(doubted, None)

    @property
    def times(self) -> list[float]:
        """Of the new tokens. A mark, or a token that attends to padding, has the time before."""
        times = [self.live.open_from]
        for token, peak in zip(self.new_tokens, self.hypothesis.attention_peaks, strict=False):
            time = self.window.start + peak * SECONDS_PER_TIMESTAMP
            is_heard = self.tokens.is_spoken(token) and time < self.window.end
            times.append(time if is_heard else times[-1])
        return times[1:]


def diagnose_live(attempt: LiveAttempt) -> Problem:
    phrase, has_text = attempt.live.window, attempt.has_trusted_text
    threshold = attempt.options.no_speech_threshold
    is_silent = threshold is not None and attempt.search.no_speech_prob > threshold
    drafted = len(attempt.live.draft) - len(attempt.live.committed)  # by a pass over less audio
    return Problem.among(
        (Problem.NO_SPEECH, is_silent and not has_text),
        (Problem.SPARSE, 2 * len(attempt.new_tokens) < drafted),
        (Problem.LOOP, not attempt.ended),
        (Problem.HARD, is_below(cutoffs.HARD_LOGPROB, attempt, phrase)),
        (Problem.NO_TEXT, not has_text and not (is_silent and attempt.ended)),
        (Problem.GAP, has_text and bool(attempt.live.skips(attempt.times))),
    )


class LiveDecoder:
    def __init__(self, fallback: FallbackDecoder) -> None:
        self._fallback = fallback
        lost = Problem.NO_SPEECH | Problem.NO_TEXT | Problem.GAP | Problem.SPARSE
        repairs = [Repair[LiveAttempt]("whole window", lost, fallback.retry_without_shortcuts)]
        if fallback.retries_hard_speech:
            repairs.append(Repair("beam", Problem.HARD, fallback.retry_with_beam))
        repairs.append(Repair("as a file", Problem.NO_TEXT, self._retry_as_file, divides=True))
        if fallback.network.knows_alignment_heads:
            repairs.append(Repair("gaps", Problem.GAP, self._retry_from_skip, divides=True))
        self._ladder = Ladder(diagnose_live, repairs, fallback.switches)

    def extend(self, lane: Lane, live: LivePass, context: DecodingContext) -> Steps[LiveHypothesis]:
        fallback, window = self._fallback, live.window_with_context()
        network, tokens = fallback.network, fallback.network.tokens
        given = [*(token for phrase in live.context for token in phrase.tokens), *live.committed]
        options = replace(fallback.options, without_timestamps=True, suppress_blank=not given)
        room = network.config.max_target_positions
        opening = [*tokens.opening(context.language, options.task, timestamps=False), *given]
        earlier = context.prompt[max(0, len(context.prompt) + len(opening) - room // 2) :]
        prompt = [tokens.previous, *earlier, *opening] if earlier else opening
        limit = min(room - len(prompt) - 1, max_tokens(live.window) - len(live.committed))
        rules = Rules(tokens, options, also_banned=context.banned)
        search = Search(lane, rules, prompt, limit, stops_loops=True)
        layout = network.layout(window.samples, fallback.pooling).for_text()
        nothing = Hypothesis((tokens.end,), attention_peaks=(0,))
        attempt = LiveAttempt(window, context, options, layout, search, nothing, live=live)

        if limit > 0:
            draft = live.draft[len(live.committed) :]
            attempt = yield from fallback.decode(attempt, beams=1, draft=draft)
        if live.is_final:
            attempt = yield from self._ladder.repair(attempt)
        new, retried = attempt.new_tokens, attempt.result or WindowResult()
        if fallback.vocabulary and new:
            before = opening[: len(opening) - len(live.committed)]
            new = yield from _respelled(fallback.vocabulary, attempt, before)
        times = _stretched(attempt.times, len(new))
        for segment in retried.segments:
            new += segment.tokens
            times += np.linspace(segment.start, segment.end, len(segment.tokens)).tolist()
        return LiveHypothesis(
            live.committed + new,
            untranscribed=retried.untranscribed,
            times=tuple(times) if network.knows_alignment_heads else (),
            doubted_from=attempt.first_doubted,
        )

    def _retry_as_file(self, attempt: LiveAttempt) -> Steps[LiveAttempt]:
        lane, phrase = attempt.search.lane, attempt.live.window
        result = yield from self._fallback.transcribe(lane, phrase, attempt.context)
        return replace(attempt, result=result)

    def _retry_from_skip(self, attempt: LiveAttempt) -> Steps[LiveAttempt]:
        """Keep the words before the first skip, and transcribe the rest as a file would be."""
        live, new = attempt.live, attempt.new_tokens
        skip, rest = live.skips(attempt.times)[0], live.window
        kept = skip.tokens_before
        while 0 < kept < len(new) and not attempt.tokens.starts_word(new[kept]):
            kept += 1
        if live.committed or kept > _MAX_REDONE_TOKENS:
            first = rest.frame_at(skip.start + _WORD_SECONDS)
            rest = rest.part(rest.best_cut(first, first + 10), len(rest.voiced))
        else:
            kept = 0
        context = replace(attempt.context, is_retry=kept == len(new))
        result = yield from self._fallback.transcribe(attempt.search.lane, rest, context)
        return replace(attempt, result=result, kept=kept)


def _stretched(times: list[float], count: int) -> list[float]:
    """The times for the same words, when respelling has changed their number of tokens."""
    return [times[at * len(times) // count] for at in range(count)]


def _respelled(
    vocabulary: Vocabulary, attempt: LiveAttempt, opening: list[int]
) -> Steps[tuple[int, ...]]:
    """The new tokens with the vocabulary's spellings, unless those change a committed word."""
    tokens, committed, new = attempt.tokens, attempt.live.committed, attempt.new_tokens
    (mended,) = yield from respell(vocabulary, attempt.encoded_lane(), opening, [committed + new])
    text, fixed = tokens.decode(mended), tokens.decode(committed)
    if mended == committed + new or not text.startswith(fixed):
        return new
    return tuple(tokens.encode(text.removeprefix(fixed)))
