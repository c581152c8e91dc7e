"""One step for a batch of windows: their encoding, or the next token of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wakeful.audio.source import SAMPLE_RATE
from wakeful.errors import ContextError
from wakeful.graph.structure import Floats
from wakeful.models.lfm2_audio.config import TOKEN_NAMES
from wakeful.recognizers.lfm2_audio.network import Lfm2AudioNetwork
from wakeful.recognizers.lfm2_audio.prompts import TRANSCRIBE
from wakeful.text.batcher import Batcher
from wakeful.text.engine import TextEngine
from wakeful.text.jobs import Generation
from wakeful.text.sampling import Sampler

_SPARE_TOKENS, _MAX_TOKENS_PER_SECOND = 8, 8  # quick speech has about 5


@dataclass(frozen=True, eq=False)
class EncodeWindow:
    """A window's first need. It is answered with a `Generation`, to be yielded until it ends."""

    samples: Floats
    sampler: Sampler
    committed: Sequence[int] = ()
    draft: Sequence[int] = ()  # a guess at the whole text


class Lfm2AudioSession:
    """It has caches of its own, so that windows do not evict a conversation."""

    def __init__(self, model: Lfm2AudioNetwork, lanes: int) -> None:
        shared = model.batcher.engine
        engine = TextEngine(shared.model, shared.program, lanes, shared.prefill)
        self._model, self._batcher, self.scratch = model, Batcher(engine), engine.scratch
        self.lanes, self.width = range(lanes), 1

    def share_done(self, lane: int, need: EncodeWindow | Generation) -> float:
        return 0.0 if isinstance(need, EncodeWindow) else 0.5

    def step(self, waiting: Mapping[int, EncodeWindow | Generation]) -> dict[int, Generation]:
        for lane, need in waiting.items():
            if isinstance(need, EncodeWindow):
                return {lane: self._job(need)}
        jobs = {lane: need for lane, need in waiting.items() if isinstance(need, Generation)}
        self._batcher.step_once(list(jobs.values()))
        return jobs

    def _job(self, need: EncodeWindow) -> Generation:
        audio = self._model.encode_audio([need.samples], self.scratch)
        prompt = self._model.prompts.rows(TRANSCRIBE, [("user", audio)])
        most = _SPARE_TOKENS + _MAX_TOKENS_PER_SECOND * len(need.samples) // SAMPLE_RATE
        limit = len(prompt) + max(most, len(need.committed))
        if limit > (context := self._batcher.engine.model.context):
            raise ContextError(f"this sound needs a context length of {limit}, not {context}")

        def drafter(tokens: Sequence[int], count: int) -> list[int]:
            made = len(tokens) - len(prompt)
            is_on_track = list(tokens[len(prompt) :]) == list(need.draft[:made])
            return list(need.draft[made : made + count]) if is_on_track else []

        return Generation([*prompt, *need.committed], limit, need.sampler, TOKEN_NAMES, drafter)
