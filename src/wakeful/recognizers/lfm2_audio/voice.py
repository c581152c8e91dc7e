"""LFM2.5-Audio, as a `Synthesizer`."""

import secrets
from collections.abc import Iterator
from contextlib import closing

from wakeful.audio.tempo import at_speed
from wakeful.errors import ContextError, warn
from wakeful.graph.structure import Floats
from wakeful.models.lfm2_audio.detokenizer import SAMPLE_RATE
from wakeful.recognizers.lfm2_audio.frames import Frame, FrameSampler, FrameSampling
from wakeful.recognizers.lfm2_audio.generation import Sequential, SpokenGeneration, max_frames
from wakeful.recognizers.lfm2_audio.network import Lfm2AudioNetwork
from wakeful.recognizers.lfm2_audio.waveform import WaveformStream
from wakeful.text.sampling import Sampler
from wakeful.voice.comparisons import with_comparisons_in_words

_TEMPERATURE, _TOP_K = 0.8, 64  # its authors' advice


class Lfm2AudioVoice:
    rate = SAMPLE_RATE

    def __init__(self, model: Lfm2AudioNetwork, speaker: str) -> None:
        self._model, self._speaker, self._prompts = model, speaker, model.prompts
        self.programs = [*model.speaking_programs, model.batcher.engine.program]

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        blocks = self._blocks(with_comparisons_in_words(clause, "en"))
        return at_speed(filter(len, blocks), self.rate, speed)

    def _blocks(self, clause: str) -> Iterator[Floats]:
        model, scratch = self._model, self._model.new_scratch()
        prompt = self._prompts.to_read_aloud(clause, self._speaker)
        if len(prompt) >= (context := model.batcher.engine.model.context):
            raise ContextError(f"a clause does not fit the voice's context of {context:,} tokens")
        most = max_frames(len(self._prompts.codec.encode_text(clause)))
        sampling = FrameSampling(_TEMPERATURE, _TOP_K, secrets.randbits(64))
        frames = FrameSampler(model.frames, sampling, scratch)
        stream = WaveformStream(model.waveform, scratch)
        limit = min(context, len(prompt) + most)
        job = SpokenGeneration(prompt, limit, Sequential(prompt), Sampler(), frames)
        with closing(model.batcher.results(job)) as rows:
            for row in rows:
                if not isinstance(row, Frame) or row.ends_audio:
                    break
                yield stream.add([row.codes])
            else:
                warn("the voice did not come to the end of a clause, and was cut off")
        yield stream.flush()
