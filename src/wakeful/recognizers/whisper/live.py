"""One pass over a live phrase, which must go on from the words already committed."""

from dataclasses import replace

from wakeful.recognizers.whisper.drafts import EarlierHypothesis
from wakeful.recognizers.whisper.fallback import Context, FallbackDecoder, is_as_long, max_tokens
from wakeful.recognizers.whisper.rules import Hypothesis, Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.session import Lane, Steps
from wakeful.recognizers.whisper.terms import respell
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.speech.live.passes import LivePass
from wakeful.speech.transcript import Untranscribed
from wakeful.speech.vocabulary import Vocabulary
from wakeful.speech.windows import Window

_MAX_UNHEARD_SECONDS = 1.5  # of voice, after the last place that the model attended to
_WORD_SECONDS = 0.3
_MAX_NO_SPEECH_PROBABILITY, _MIN_MEAN_LOGPROB = 0.6, -1.0  # Whisper's own test of silence


def wake_prompt(tokens: WhisperTokens, phrase: str) -> tuple[int, ...]:
    """Earlier text that teaches the model an English wake phrase's spelling.

    The phrase must not come last: the model would leave it out, as if it had written it already.
    Nor may it come twice: "Hey, computers" would then be written as "Hey computer".
    """
    phrase = phrase.strip(" ,.!?")
    phrase = phrase[:1].upper() + phrase[1:]
    return tuple(tokens.encode(f" {phrase}, hello. Thank you."))


def new_tokens(
    fallback: FallbackDecoder,
    lane: Lane,
    live: LivePass,
    window: Window,
    context: Context,
    missed: list[Untranscribed],
) -> Steps[tuple[int, ...]]:
    """The text tokens after the committed ones. `window` is the phrase's, with its context.

    Speech that gave no text is added to `missed`.
    """
    network, tokens, own = fallback.network, fallback.network.tokens, live.window

    def as_in_a_file(part: Window, context: Context) -> Steps[tuple[int, ...]]:
        result = yield from fallback.transcribe(lane, part, context)
        missed.extend(result.untranscribed)
        return tuple(token for segment in result.segments for token in segment.tokens)

    given = [*(token for phrase in live.context for token in phrase.tokens), *live.committed]
    options = replace(fallback.options, without_timestamps=True, suppress_blank=not given)
    rules, room = Rules(tokens, options, 0.0, context.banned), network.config.max_target_positions
    opening = [*tokens.opening(context.language, options.task, timestamps=False), *given]
    earlier = context.prompt[max(0, len(context.prompt) + len(opening) - room // 2) :]
    prompt = [tokens.previous, *earlier, *opening] if earlier else opening
    limit = min(room - len(prompt) - 1, max_tokens(own) - len(live.committed))

    lane.hold(
        window.normalized_samples,
        network.layout(window.normalized_samples, fallback.pooling).for_text(),
    )
    search = Search(lane, rules, prompt, limit, stops_loops=True)
    found = Hypothesis((tokens.end,), attention_peaks=(0,))
    if limit > 0:
        draft = live.draft[len(live.committed) :]
        found = yield from search.greedy(EarlierHypothesis(rules, draft))
        if live.is_final and fallback.needs_beam(own, found.logprob / len(found.tokens)):
            wide = yield from search.beam(options.sequences, patience=1.0)
            if wide.tokens[-1] == tokens.end and is_as_long(wide.tokens, found.tokens):
                found = wide
    has_ended = found.tokens[-1] == tokens.end
    new = tuple(tokens.text_only(found.tokens))

    is_unsure = found.logprob / len(found.tokens) < _MIN_MEAN_LOGPROB
    if not live.committed and (not has_ended or is_unsure or not new):
        is_silence = has_ended and search.no_speech_prob > _MAX_NO_SPEECH_PROBABILITY
        if live.is_final and not is_silence:
            return (yield from as_in_a_file(own, context))
        return ()
    if not has_ended:
        new = _before_the_loop(new, tokens)
    spoken = [at for t, at in zip(new, found.attention_peaks, strict=False) if tokens.is_spoken(t)]
    if fallback.vocabulary and new:
        before = opening[: len(opening) - len(live.committed)]
        new = yield from _respelled(fallback.vocabulary, lane, before, live.committed, new)
    if live.is_final and network.knows_alignment_heads:
        reached = (
            window.start + max(spoken, default=found.attention_peaks[0]) * SECONDS_PER_TIMESTAMP
        )
        if own.voice_between(reached, own.end) > _MAX_UNHEARD_SECONDS:
            first = own.frame_at(reached + _WORD_SECONDS)
            rest = own.part(own.best_cut(first, first + 10), len(own.voiced))
            new += yield from as_in_a_file(rest, replace(context, is_retry=True))
    return new


def _respelled(
    vocabulary: Vocabulary,
    lane: Lane,
    opening: list[int],
    committed: tuple[int, ...],
    new: tuple[int, ...],
) -> Steps[tuple[int, ...]]:
    """`new` with the vocabulary's spellings, unless they would change a committed word."""
    tokens, heard = lane.session.network.tokens, (*committed, *new)
    (mended,) = yield from respell(vocabulary, lane, opening, [heard])
    text, fixed = tokens.decode(mended), tokens.decode(committed)
    if mended == heard or not text.startswith(fixed):
        return new
    return tuple(tokens.encode(text.removeprefix(fixed)))


def _before_the_loop(new: tuple[int, ...], tokens: WhisperTokens) -> tuple[int, ...]:
    """The whole words before the first three tokens in a row that have come before."""
    triples = list(zip(new, new[1:], new[2:], strict=False))
    end = next((at for at, triple in enumerate(triples) if triple in triples[:at]), len(new))
    return new[: tokens.whole_words(new, end)]
