"""Whether sound is speech, from how Whisper would begin to write it down.

Its no-speech token is a weak sign: music often scores below 0.5, and speech under music above.
But when nothing is banned, it begins music and noise with a bracket or a note, as subtitles do.
The large models write "Thank you" or "so" instead, which is brief and improbable.
"""

import math

from wakeful.graph.selection import Query
from wakeful.models.whisper import MAX_CANDIDATES
from wakeful.recognizers.whisper.cutoffs import NOISE_LOGPROB
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps
from wakeful.recognizers.whisper.tokens import WhisperTokens
from wakeful.speech.second_opinion import MIN_SPEECH_PROBABILITY, SURE_SPEECH_PROBABILITY
from wakeful.speech.windows import Window

_MAX_SMALL_WIDTH, _MIN_SECONDS = 768, 2.0  # the first token is enough for these, on this much
_TRIED_TOKENS = 7
_MIN_LANGUAGE_PROBABILITY, _MIN_EXPECTED_PROBABILITY = 0.4, 0.2
_NOISE_LANGUAGE = "nn"  # which Whisper names for most music
_OPENING_MARKS = {'"', "-", ">>", "¿", "¡", "«", "「"}


def speech_probability(lane: Lane, window: Window, expected: str | None) -> Steps[float]:
    """`lane` must hold the window.

    Whisper is asked in English, since in other languages it makes up subtitles' credits. But in
    English it may also put foreign speech in brackets, so the detected language is tried too.
    """
    probability = yield from _probability_in(lane, window, "en")
    tokens = lane.session.network.tokens
    if probability >= SURE_SPEECH_PROBABILITY or not tokens.multilingual:
        return probability
    query = Query((0, tokens.size, tokens.size, tokens.size))
    (output,) = yield [DecoderInput(lane, 0, 0, [tokens.start], [(0, query)])]
    ((logprob, token),) = output.answers[0].best(0)
    language = tokens.language_of(token)
    least = _MIN_EXPECTED_PROBABILITY if language == expected else _MIN_LANGUAGE_PROBABILITY
    if language is None or language in ("en", _NOISE_LANGUAGE) or math.exp(logprob) < least:
        return probability
    return max(probability, (yield from _probability_in(lane, window, language)))


def _probability_in(lane: Lane, window: Window, language: str) -> Steps[float]:
    network = lane.session.network
    tokens = network.tokens
    opening = tokens.opening(language, "transcribe", timestamps=False)
    query = Query((0, tokens.end + 1, tokens.size, tokens.size), MAX_CANDIDATES)
    (output,) = yield [DecoderInput(lane, 0, 0, opening, [(len(opening) - 1, query)])]
    best = output.answers[0].best(0, MAX_CANDIDATES)
    spoken = sum(math.exp(logprob) for logprob, token in best if _opens_speech(tokens, token))
    probability = spoken / (sum(math.exp(logprob) for logprob, _ in best) or 1)
    is_enough = network.config.d_model <= _MAX_SMALL_WIDTH and window.seconds >= _MIN_SECONDS
    if probability < MIN_SPEECH_PROBABILITY or window.is_voice_like or is_enough:
        return probability

    rules = Rules(tokens, WhisperOptions(without_timestamps=True))
    found = yield from Search(lane, rules, opening, _TRIED_TOKENS, stops_loops=False).greedy()
    if len(found.tokens) < _TRIED_TOKENS:
        return probability * math.exp(found.logprob)
    return probability * min(1, math.exp(found.logprob / _TRIED_TOKENS - NOISE_LOGPROB))


def _opens_speech(tokens: WhisperTokens, token: int) -> bool:
    text = tokens.to_bytes([token]).strip()
    if text.startswith("♪".encode()[:2]):  # notes are spelled in parts
        return False
    return tokens.is_spoken(token) or text.decode(errors="ignore") in _OPENING_MARKS
