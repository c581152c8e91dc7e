"""The stages of a transcription."""

import time
from collections.abc import Mapping
from pathlib import Path

from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.source import open_audio
from wakeful.bench.profile import Profile, Report, StageTime
from wakeful.errors import AudioError
from wakeful.graph import ops
from wakeful.graph.structure import Node
from wakeful.speech.options import Options
from wakeful.speech.transcript import Transcript

_SPEECH = Path(__file__).with_name("speech.flac")  # synthetic, and about one window long
_REPEATS = 8
_STAGE_NAMES = {"voice": "voice activity", "encoder": "linear layers", "cross": "cross K/V"}


def _stage(node: Node, _: Mapping[str, int] | None = None) -> str:
    if isinstance(node.op, ops.Attention | ops.RelativeAttention):
        return "attention"
    if isinstance(node.op, ops.DepthwiseConv) and node.part == "encoder":
        return "convolution"
    return _STAGE_NAMES.get(node.part, node.part)


def _decoding_seconds(paths: list[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        with open_audio(path, warn=lambda _: None) as audio:
            for _ in audio.blocks():
                pass
    return time.perf_counter() - start


def measure(model: LocalSpeechModel, recording: Path | None, options: Options) -> Report:
    paths = [recording] if recording else [_SPEECH] * _REPEATS
    media = _decoding_seconds(paths)
    list(model.events([_SPEECH], options))  # brings the weights into memory
    profile, audio_seconds = Profile(model.roles.host), 0.0
    with profile.timing():
        for event in model.events(paths, options, profile.observe):
            if isinstance(event, AudioError):
                raise event
            if isinstance(event, Transcript):
                audio_seconds += event.duration
    programs = [model.vad, *model.recognizer.programs]
    names = dict.fromkeys(_stage(node) for program in programs for node in program.graph.nodes)
    results = {"audio_seconds": audio_seconds}
    report = profile.report(_stage, list(names), results, overlapped=[_STAGE_NAMES["voice"]])
    report.stages.insert(0, StageTime("media decoding", media))
    return report
