"""Takes off the words with which Whisper finishes a sentence that the sound breaks off.

A word's first token attends to where the word starts, so these attend to the end or beyond.
"""

from dataclasses import replace

from wakeful.recognizers.whisper import cutoffs
from wakeful.recognizers.whisper.rules import Hypothesis
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens

_SURE_LOGPROB = -0.15  # such a word was heard, even if its attention rests on the padding
_GUESS_SECONDS = 0.06  # of sound, which is too little for a word that is only a guess
_MAX_WORD_SECONDS = 0.8  # more sound after the last word that was heard may hold another


def without_late_words(found: Hypothesis, sound_end: float, tokens: WhisperTokens) -> Hypothesis:
    """`sound_end` is in the window's seconds. The first word and the timestamps always stay."""
    spoken = [at for at, t in enumerate(found.tokens) if t < tokens.end and tokens.is_spoken(t)]
    times = [peak * SECONDS_PER_TIMESTAMP for peak in found.attention_peaks]
    latest = sound_end - SECONDS_PER_TIMESTAMP * 0.75
    cut = None
    for at in (at for at in reversed(spoken[1:]) if tokens.starts_word(found.tokens[at])):
        is_guess = found.logprobs[at] < cutoffs.GUESSED_LOGPROB
        if times[at] < latest - (_GUESS_SECONDS if is_guess else 0):
            break
        if found.logprobs[at] <= _SURE_LOGPROB:
            cut = at
    if cut is None:
        return found
    heard = max((times[at] for at in spoken if at < cut and times[at] < sound_end), default=0)
    if sound_end - heard > _MAX_WORD_SECONDS:
        return found
    kept = [at for at, token in enumerate(found.tokens) if at < cut or token >= tokens.end]
    logprobs = tuple(found.logprobs[at] for at in kept)
    return replace(
        found,
        tokens=tuple(found.tokens[at] for at in kept),
        attention_peaks=tuple(found.attention_peaks[at] for at in kept),
        logprobs=logprobs,
        logprob=sum(logprobs),
    )
