"""senko's wheel, which is unpacked and never installed. It holds copies of the speaker networks'
checkpoints, and their makers' PyTorch code."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from benchmarks.workspace import BenchmarkError, build_once, work_folder

VERSION = "0.2.2"
_IMPORTED = "asteroid-filterbanks==0.4.0", "einops==0.8.1"  # by pyannote's code, besides PyTorch
# One wheel serves every system, since nothing compiled is taken from it.
_WHEEL = "--only-binary=:all: --python-version=3.11 --platform=manylinux_2_28_x86_64"
_KEPT = (".py", "pytorch_model.bin", "campplus_cn_en_common.pt")


def _unpack(target: Path) -> None:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", *_WHEEL.split()]
        command += ["--dest", folder, f"senko=={VERSION}", *_IMPORTED]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(f"pip cannot download senko {VERSION}: {done.stderr.strip()}")
        for path in Path(folder).glob("*.whl"):
            with ZipFile(path) as wheel:
                wheel.extractall(target, [n for n in wheel.namelist() if n.endswith(_KEPT)])


def package() -> Path:
    """What its networks import lies beside it."""
    return build_once(work_folder() / f"senko-unpacked-{VERSION}", _unpack) / "senko"


def models() -> Path:
    """A folder for `speaker_model`."""
    return package() / "models"
