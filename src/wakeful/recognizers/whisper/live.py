"""One pass over a stretch of speech, which must go on from the words already committed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wakeful.recognizers.whisper.detection import is_settled
from wakeful.recognizers.whisper.drafts import EarlierHypothesis
from wakeful.recognizers.whisper.rules import Hypothesis, Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.session import Lane
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.recognizers.whisper.window_decoder import Context, most_tokens
from wakeful.speech.batch import Work
from wakeful.speech.request import SpeechRequest
from wakeful.speech.windows import Window

_MOST_UNHEARD_SECONDS = 1.5  # of voice, after the last place that the model attended to
_WORD_SECONDS = 0.3
_SILENCE = 0.6, -1.0  # Whisper's test: the probability of no speech, and the mean log-probability


@dataclass(frozen=True)
class LiveHypothesis:
    frames: int
    is_thorough: bool
    tokens: tuple[int, ...]  # text alone, the committed ones first
    language: str
    is_sure: bool  # of the language


@dataclass(frozen=True)
class Said:
    """A finished stretch. Whisper is more accurate after hearing it again, and less after only
    reading it."""

    window: Window
    tokens: tuple[int, ...]


def hear(
    lane: Lane,
    request: SpeechRequest,
    own: Window,
    before: Sequence[Said],
    language: str | None,
    committed: tuple[int, ...],
    draft: tuple[int, ...],
    is_thorough: bool,
) -> Work[LiveHypothesis]:
    """A thorough pass may be the last, and so deals with loops and with speech left over."""
    engine, is_sure, window = lane.session.engine, language is not None, own
    if before:
        parts = [*(said.window for said in before), own]
        sound = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("samples", "voiced")
        )
        window = Window(own.first_sample - sum(len(p.samples) for p in parts[:-1]), *sound)
    given = (*(token for said in before for token in said.tokens), *committed)
    if language is None:
        found = yield from request.detector.probabilities(lane, window, is_thorough)
        language = next(iter(found))
        is_sure = is_settled(found[language], window.voiced_seconds)
    tokens, earlier = engine.tokens, request.prompt(None)
    lane.hold(window.levelled, engine.layout(window.levelled, request.pooling))
    options = replace(request.options, without_timestamps=True, suppress_blank=not given)
    rules, room = Rules(tokens, options), engine.config.max_target_positions
    opening = [*tokens.opening(language, options.task, timestamps=False), *given]
    kept = earlier[max(0, len(earlier) + len(opening) - room // 2) :]
    prompt = [tokens.previous, *kept, *opening] if kept else opening
    most = min(room - len(prompt) - 1, most_tokens(own) - len(committed))
    search = Search(lane, rules, prompt, most, stops_loops=True)
    said = Hypothesis((tokens.end,), focus=(0,))
    if most > 0:
        said = yield from search.greedy(EarlierHypothesis(rules, draft[len(committed) :]))
    has_ended, new = said.tokens[-1] == tokens.end, tuple(tokens.text_only(said.tokens))
    is_unsure = said.logprob / len(said.tokens) < _SILENCE[1]
    if not committed and (not has_ended or is_unsure or not new):
        if is_thorough and not (has_ended and search.no_speech_prob > _SILENCE[0]):
            new = yield from _as_in_a_file(lane, request, own, Context(language, earlier))
        else:
            new = ()
    elif is_thorough or not has_ended:
        new = new if has_ended else _before_the_loop(new, tokens)
        spoken = [f for t, f in zip(new, said.focus, strict=False) if tokens.is_spoken(t)]
        reached = window.start + max(spoken, default=said.focus[0]) * SECONDS_PER_TIMESTAMP
        unheard = own.voice_between(reached, own.end) if engine.knows_alignment_heads else 0
        if is_thorough and unheard > _MOST_UNHEARD_SECONDS:
            first = own.frame_at(reached + _WORD_SECONDS)
            rest = own.part(own.best_cut(first, first + 10), len(own.voiced))
            new += yield from _as_in_a_file(lane, request, rest, Context(language, is_retry=True))
    return LiveHypothesis(len(own.voiced), is_thorough, committed + new, language, is_sure)


def _as_in_a_file(
    lane: Lane, request: SpeechRequest, window: Window, context: Context
) -> Work[tuple[int, ...]]:
    heard = yield from request.listener.transcribe(lane, window, context)
    return tuple(token for segment in heard.segments for token in segment.tokens)


def _before_the_loop(new: tuple[int, ...], tokens: WhisperTokens) -> tuple[int, ...]:
    """Up to the first three tokens that have come before."""
    triples = list(zip(new, new[1:], new[2:], strict=False))
    end = next((at for at, triple in enumerate(triples) if triple in triples[:at]), len(new))
    return new[: whole_words(new, end, tokens)]


def whole_words(text: tuple[int, ...], most: int, tokens: WhisperTokens) -> int:
    """The greatest length, up to `most`, after which a word or an unspaced character begins."""

    def begins(at: int) -> bool:
        try:
            first = tokens.to_bytes(text[at:]).decode(errors="replace")[:1]
            tokens.to_bytes(text[:at]).decode()
        except UnicodeDecodeError:
            return False
        return first.isspace() or (first.isalpha() and first >= "\u0e00")

    return next((at for at in range(min(most, len(text) - 1), 0, -1) if begins(at)), 0)
