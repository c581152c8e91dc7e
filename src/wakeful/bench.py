"""Times each stage of a transcription, and sets it beside what the machine could do at best."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wakeful.api import Transcriber
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.cpu.limits import least_seconds
from wakeful.errors import AudioError
from wakeful.graph import ops
from wakeful.graph.structure import Node, Segment, Step
from wakeful.speech.sound.audio import open_audio

_SPEECH = Path(__file__).with_name("bench.flac")  # synthetic, and about one window long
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


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float  # measured
    limit_seconds: float | None = None  # modelled
    share_of_limit: float | None = None


@dataclass(frozen=True)
class Report:
    precision: str
    tier: str
    threads: int
    rates: dict[str, float]  # measured, per second
    audio_seconds: float
    seconds: float
    joules: float | None
    stages: list[Stage]


class EnergyMeter:
    """Linux's RAPL counters for whole processor packages. Most systems let only root read them."""

    def __init__(self, root: Path = Path("/sys/class/powercap")) -> None:
        self._zones = sorted(root.glob("intel-rapl:*/name"))
        self._before = self._read()

    def _read(self) -> list[tuple[int, int]]:
        try:
            zones = [name.parent for name in self._zones if name.read_text().startswith("package")]
            return [
                (
                    int((zone / "energy_uj").read_text()),
                    int((zone / "max_energy_range_uj").read_text()),
                )
                for zone in zones
            ]
        except (OSError, ValueError):
            return []

    def joules(self) -> float | None:
        pairs = zip(self._before, self._read(), strict=False)
        used = sum((after - before) % wrap for (before, wrap), (after, _) in pairs if wrap)
        return used / 1e6 or None


def _stage(node: Node) -> str:
    return "attention" if isinstance(node.op, ops.Attention) else node.part


def _decoding_seconds(paths: list[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        with open_audio(path, warn=lambda _: None) as audio:
            for _ in audio.blocks():
                pass
    return time.perf_counter() - start


def measure(ears: Transcriber, recording: Path | None, **options: Any) -> Report:
    (backend,) = ears._backends
    assert isinstance(backend, CpuBackend)
    paths = [recording] if recording else [_SPEECH] * _REPEATS
    media = _decoding_seconds(paths)
    ears.transcribe(_SPEECH, **options)  # brings the weights into memory
    peaks = backend.measure_peaks()

    runs: list[tuple[Segment, dict[str, int], dict[str, Any], list[float]]] = []

    def observe(segment: Segment, step: Step, seconds: list[float]) -> None:
        indices = {v.name: step[v.name] for v in segment.inputs if v.integer and segment.caches}
        runs.append((segment, segment.rows(step), indices, seconds))

    meter, start, audio_seconds = EnergyMeter(), time.perf_counter(), 0.0
    ears._observer = observe
    for result in ears.transcribe_many(paths, **options):
        if isinstance(result, AudioError):
            raise result
        audio_seconds += result.duration
    ears._observer = None
    total, joules = time.perf_counter() - start, meter.joules()

    spent, least = defaultdict[str, float](float), defaultdict[str, float](float)
    for segment, rows, indices, seconds in runs:
        techniques = backend.techniques_for(segment)
        for node, node_seconds in zip(segment.nodes, seconds, strict=True):
            spent[_stage(node)] += node_seconds
            least[_stage(node)] += least_seconds(node, rows, indices, techniques, peaks)
    stages = [
        Stage(name, spent[key], least[key], least[key] / spent[key] if spent[key] else None)
        for key, name in _STAGES.items()
    ]
    stages = [Stage("media decoding", media), *stages, Stage("Python", total - sum(spent.values()))]
    machine = backend.precision, backend.tier, backend.threads, peaks._asdict()
    return Report(*machine, audio_seconds, total, joules, stages)
