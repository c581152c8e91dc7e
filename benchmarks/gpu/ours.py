"""Wakeful's jobs, through its public classes with their default options."""

from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import wakeful
from benchmarks.audio import SAMPLE_RATE, read_pcm16
from benchmarks.gpu.jobs import PROMPT_TOKENS, Job, Setup, clip_job, decoding_job, recording_job

_COMPARED_SECONDS = 180
_LEAST_CONTEXT = 1024


class OurSpeech:
    def __init__(self, folder: Path, setup: Setup) -> None:
        self._folder, self._setup = folder, setup
        self._transcriber = wakeful.Transcriber(folder, setup.device)
        self.jobs = [recording_job(setup, self._transcribe), clip_job(setup, self._transcribe)]
        # The peer has no voice activity detection, and cuts through words.
        self.jobs.append(recording_job(setup, partial(self._transcribe, vad=False), "vad=False"))

    def _transcribe(self, path: str, vad: bool = True) -> int:
        transcript = self._transcriber.transcribe(path, "en", vad=vad)
        return sum(len(segment.tokens) for segment in transcript.segments)

    def compare_batches(self) -> str:
        """Says whether the recording's first minutes give the same text a window at a time."""
        pcm = read_pcm16(self._setup.recording)[: _COMPARED_SECONDS * SAMPLE_RATE]
        batched = self._transcriber.transcribe(pcm, "en").text.split()
        with wakeful.Transcriber(self._folder, self._setup.device, batch_size=1) as transcriber:
            alone = transcriber.transcribe(pcm, "en").text.split()
        if alone == batched:
            return f"the same text at batch_size=1 and the default ({len(alone)} words)"
        blocks = SequenceMatcher(None, alone, batched, autojunk=False).get_matching_blocks()
        most = max(len(alone), len(batched))
        differing = most - sum(block.size for block in blocks)
        return f"{differing} of {most} words differ between batch_size=1 and the default"


def our_decoding(folder: Path, setup: Setup) -> list[Job]:
    context = max(_LEAST_CONTEXT, 2 * (PROMPT_TOKENS + setup.tokens))
    model = wakeful.LanguageModel(folder, setup.device, context_length=context)

    def generate(prompt: list[int], count: int) -> list[int]:
        return list(model.generate(prompt, count, ignore_eos=True))

    return [decoding_job(setup, generate)]
