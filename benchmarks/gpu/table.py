"""The results, and what they were measured on."""

import platform
import statistics
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

from benchmarks import report
from benchmarks.gpu.contender import Contender, Row
from benchmarks.gpu.jobs import CLIP, DECODING, RECORDING

_HEADER = ["Job", "Speed", "Seconds", "Range", "Tokens", "To best peer", "Load + first run"]


def describe_machine(device: str) -> str:
    import torch

    is_cuda = device != "torch:cpu" and torch.cuda.is_available()
    versions = [f"Python {platform.python_version()}", f"torch {torch.__version__}"]
    for package in ("triton", "transformers", "wakeful"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    name = torch.cuda.get_device_name() if is_cuda else device
    return f"{name}; {report.machine()}.\n{', '.join(versions)}."


def _seconds(row: Row) -> float:
    return statistics.median(outcome.seconds for outcome in row.outcomes)


def _cells(model: str, row: Row, best_peer: float | None, audio_seconds: float) -> list[str]:
    seconds, tokens = _seconds(row), row.outcomes[-1].tokens
    speed = {
        RECORDING: f"{audio_seconds / seconds:,.0f}x real time",
        CLIP: f"{1000 * seconds:.1f} ms",
        DECODING: f"{tokens / seconds:.1f} tokens/s",
    }
    return [
        f"{model}, {row.task}: {row.label}",
        speed[row.task],
        f"{seconds:.4f}",
        f"{min(row.outcomes).seconds:.4f}-{max(row.outcomes).seconds:.4f}",
        f"{tokens:,}",
        f"{best_peer / seconds:.2f}x" if best_peer else "",
        f"{row.start_seconds:.1f} s",
    ]


def results_table(contenders: Sequence[Contender], audio_seconds: float) -> str:
    groups: dict[tuple[str, str], list[tuple[Row, bool]]] = {}
    for contender in contenders:
        for row in contender.rows:
            if row.outcomes:
                groups.setdefault((contender.model, row.task), []).append((row, contender.is_ours))
    lines = []
    for (model, _), rows in groups.items():
        best_peer = min((_seconds(row) for row, is_ours in rows if not is_ours), default=None)
        lines += [_cells(model, row, best_peer, audio_seconds) for row, _ in rows]
    return report.markdown_table(_HEADER, lines)
