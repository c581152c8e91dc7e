#!/usr/bin/env python3
"""Runs Wakeful or its tests from a clone, in a .venv that it sets up and keeps current.

python3 run.py transcribe FILE     any arguments of the wakeful command
python3 run.py test                any arguments of pytest may follow
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def prepare(stamp_name: str, inputs: list[Path], *commands: list[object]) -> None:
    """Run the commands, unless they have succeeded since the inputs last changed."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    stamp = VENV / stamp_name
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Setting up {VENV.name} ({stamp_name}); this can take minutes, once.", file=sys.stderr)
    for command in commands:
        if status := subprocess.call(list(map(str, command)), stdout=sys.stderr):
            sys.exit(f"error: set-up failed with status {status}; the README lists what it needs")
    stamp.write_text(digest)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("error: Wakeful needs Python 3.11 or later")
    import tomllib

    project, install = ROOT / "pyproject.toml", [PYTHON, "-P", "-m", "pip", "install", "--quiet"]
    sources = sorted(path for path in (ROOT / "native").rglob("*") if path.is_file())
    prepare("environment", [], [sys.executable, "-P", "-m", "venv", VENV])
    prepare("wakeful", [project, *sources], [*install, "--editable", ROOT])
    command = ["wakeful", *sys.argv[1:]]
    if sys.argv[1:2] == ["test"]:
        extras = tomllib.loads(project.read_text())["project"]["optional-dependencies"]
        prepare("tests", [project], [*install, *extras["test"]])
        os.chdir(ROOT)
        command = [
            "pytest",
            "-n",
            str(min(2, os.cpu_count() or 1)),
            "--dist=worksteal",
            *sys.argv[2:],
        ]
    # With -P, nothing is imported from the working folder.
    if os.name == "nt":
        sys.exit(subprocess.call([PYTHON, "-P", "-m", *command]))
    os.execv(PYTHON, [str(PYTHON), "-P", "-m", *command])


if __name__ == "__main__":
    main()
