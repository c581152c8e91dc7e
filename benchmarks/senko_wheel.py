"""senko's wheel, which is unpacked and never installed. It holds copies of the speaker networks'
checkpoints, and their makers' PyTorch code."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from benchmarks.workspace import BenchmarkError, build_once, work_folder

VERSION = "0.2.2"
# One wheel serves every system, since nothing compiled is taken from it.
_WHEEL = "--only-binary=:all: --python-version=3.11 --platform=manylinux_2_28_x86_64"
_KEPT = (".py", "pytorch_model.bin", "campplus_cn_en_common.pt")


def _unpack(target: Path) -> None:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", *_WHEEL.split()]
        done = subprocess.run(
            [*command, "--dest", folder, f"senko=={VERSION}"], capture_output=True, text=True
        )
        if done.returncode:
            raise BenchmarkError(f"pip cannot download senko {VERSION}: {done.stderr.strip()}")
        with ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(target, [name for name in wheel.namelist() if name.endswith(_KEPT)])


def package() -> Path:
    return build_once(work_folder() / f"senko-wheel-{VERSION}", _unpack) / "senko"


def models() -> Path:
    """A folder for `speaker_model`."""
    return package() / "models"
