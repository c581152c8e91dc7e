"""The stages of a transcription."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wakeful.api.transcriber import Transcriber
from wakeful.audio.source import open_audio
from wakeful.bench.profile import Profile, Report, StageTime
from wakeful.errors import AudioError
from wakeful.graph import ops
from wakeful.graph.structure import Node

_SPEECH = Path(__file__).with_name("speech.flac")  # synthetic, and about one window long
_REPEATS = 8
_STAGES = {
    "voice": "voice activity",
    "mel": "mel",
    "stem": "stem",
    "encoder": "linear layers",
    "attention": "attention",
    "cross": "cross K/V",
    "decoder": "decoder",
    "vocabulary": "vocabulary",
}


def _stage(node: Node, _: Mapping[str, int]) -> str:
    return _STAGES["attention" if isinstance(node.op, ops.Attention) else node.part]


def _decoding_seconds(paths: list[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        with open_audio(path, warn=lambda _: None) as audio:
            for _ in audio.blocks():
                pass
    return time.perf_counter() - start


def measure(transcriber: Transcriber, recording: Path | None, **options: Any) -> Report:
    paths = [recording] if recording else [_SPEECH] * _REPEATS
    media = _decoding_seconds(paths)
    transcriber.transcribe(_SPEECH, **options)  # brings the weights into memory
    profile, audio_seconds = Profile(transcriber._placer.host), 0.0
    transcriber._observer = profile.observe
    with profile.timing():
        for result in transcriber.transcribe_many(paths, **options):
            if isinstance(result, AudioError):
                raise result
            audio_seconds += result.duration
    transcriber._observer = None
    report = profile.report(_stage, list(_STAGES.values()), {"audio_seconds": audio_seconds})
    report.stages.insert(0, StageTime("media decoding", media))
    return report
