"""One request's decoding of windows. The model writes text alone, with no times."""

import math
from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from wakeful.recognizers.lfm2_audio import LANGUAGES
from wakeful.recognizers.lfm2_audio.session import EncodeWindow
from wakeful.speech.accounting import WindowResult
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.options import Options
from wakeful.speech.recognizer import T
from wakeful.speech.results import Segment
from wakeful.speech.windows import Window
from wakeful.text.jobs import Generation
from wakeful.text.sampling import LogprobRecorder
from wakeful.text.text_codec import TextCodec

Steps: TypeAlias = Generator[EncodeWindow | Generation, Any, T]

_CUT_OFF = "the model did not come to the end of some speech, so its text there may be wrong"


class _Heard(NamedTuple):
    tokens: tuple[int, ...]
    mean_logprob: float
    has_ended: bool


class Lfm2AudioWindowDecoder:
    detects_language_first = is_sequential = False
    max_verified_seconds = 6.0

    def __init__(self, codec: TextCodec, options: Options) -> None:
        self._codec, self._options = codec, options
        self.warnings: list[str] = []

    def speech_probability(self, lane: int, window: Window) -> Steps[float]:
        """Nothing is known of what it writes for noise, so it is not asked: sound that is much
        like a voice is then listed as unclear."""
        yield from ()
        return 0.0

    def detect_language(self, lane: int, window: Window) -> Steps[dict[str, float]]:
        yield from ()
        return dict.fromkeys(LANGUAGES, 1.0)

    def transcribe(
        self, lane: int, window: Window, language: str | None, previous: WindowResult | None
    ) -> Steps[WindowResult]:
        result = WindowResult()
        for first, end in pairwise([0, *map(window.frame_at, window.breaks), len(window.labels)]):
            if (part := window.part(first, end)).voiced.any():
                result.append((yield from self._result(part.trimmed())))
        return result

    def extend(self, lane: int, live: LivePass) -> Steps[LiveHypothesis]:
        heard = yield from self._decode(live.window, live.committed, live.draft)
        return LiveHypothesis(live.committed + heard.tokens, LANGUAGES[0], is_language_sure=True)

    def text_of(self, tokens: Sequence[int]) -> str:
        """A phrase's first word has no space of its own, and needs one after the phrase before."""
        text = "".join(self._codec.decode(tokens))
        return f" {text}" if text[:1].isalnum() else text

    def whole_words(self, tokens: Sequence[int], limit: int) -> int:
        for length in range(min(limit, len(tokens) - 1), 0, -1):
            if "".join(self._codec.decode(tokens[length : length + 1])).startswith(" "):
                return length
        return 0

    def _decode(
        self, window: Window, committed: Sequence[int] = (), draft: Sequence[int] = ()
    ) -> Steps[_Heard]:
        recorder = LogprobRecorder()
        job = yield EncodeWindow(window.normalized_samples, recorder, committed, draft)
        while not job.is_over:
            yield job
        if job.error:
            raise job.error
        mean = math.fsum(recorder.logprobs) / max(1, len(recorder.logprobs))
        return _Heard(tuple(job.tokens[job.prompt_length :]), mean, job.has_ended)

    def _result(self, window: Window) -> Steps[WindowResult]:
        heard = yield from self._decode(window)
        if not (text := self.text_of(heard.tokens)).strip():
            return WindowResult.unheard(window) if self._options.vad else WindowResult()
        start = round(window.start, 3)
        segment = Segment(
            start=start,
            end=round(window.end, 3),
            text=text,
            language=LANGUAGES[0],
            tokens=heard.tokens,
            window_start=start,
            avg_logprob=heard.mean_logprob,
        )
        return WindowResult([segment], warnings=[] if heard.has_ended else [_CUT_OFF])
