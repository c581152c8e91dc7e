"""What to try when a transcript looks poor."""

from wakeful.recognizers import registry
from wakeful.speech.languages import SURE_PROBABILITY, language_name
from wakeful.speech.options import Options
from wakeful.speech.transcript import Transcript

_MISSED_SHARE, _MIN_MISSED_SECONDS = 0.15, 3.0  # of the time that holds speech
_MIN_TOKENS = 8  # the mean of fewer says little


def advice(transcript: Transcript, options: Options) -> str | None:
    """One line, or None."""
    model = next(iter(transcript.models), None)
    segments = transcript.segments
    spoken = sum(segment.end - segment.start for segment in segments)
    missed = sum(span.end - span.start for span in transcript.untranscribed)
    tokens = sum(len(segment.tokens) for segment in segments)
    logprob = sum(segment.avg_logprob * len(segment.tokens) for segment in segments)
    probability, is_mixed = transcript.language_probability, len({s.language for s in segments}) > 1
    remedy = _remedy(model, options.translates, transcript.language)
    if segments and probability is not None and probability < SURE_PROBABILITY and not is_mixed:
        guess = language_name(transcript.language or "").title()
        return f"the language is uncertain ({guess}, {probability:.0%}); name it with --language"
    if (
        tokens >= _MIN_TOKENS
        and logprob / tokens < registry.likely_family(model or "").poor_logprob
    ):
        check = f"check that the language is {options.language}, or " if options.language else ""
        return f"the model was unsure of much of this; {check}try {remedy}"
    if missed >= max(_MIN_MISSED_SECONDS, _MISSED_SHARE * (spoken + missed)):
        return f"{missed:.0f} s of sound gave no text; try {remedy}, or for song --no-vad"
    return None


def _remedy(model: str | None, translates: bool, language: str | None) -> str:
    name = registry.short_name(model or "")
    is_large = name.startswith(("turbo", "large", "distil-large"))
    if translates:
        return "--beam-size 5" if is_large else "--model large-v3"
    if is_large:
        return "--beam-size 5, and --vocabulary for names"
    return f"--model {registry.more_accurate_than(name, language)}"
