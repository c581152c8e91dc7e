"""A stand-in for a Ryzen AI laptop."""

import os
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from wakeful.backends.xdna import system, toolchain

STAND_INS = Path(__file__).parents[1] / "stand_ins"
SIMULATORS = ["xdna-sim:npu1", "xdna-sim"]
DEVICES = [os.environ["WAKEFUL_TEST_XDNA"]] if "WAKEFUL_TEST_XDNA" in os.environ else SIMULATORS


def install(tmp_path, monkeypatch):
    """A laptop on which everything is installed."""
    files = {"sys/bus/pci/devices/0/vendor": "0x1022", "sys/bus/pci/devices/0/device": "0x17f0"}
    files |= dict.fromkeys(["sys/bus/pci/devices/0/accel/accel0", "dev/accel/accel0"], "")
    files |= dict.fromkeys(["xclbinutil", "log", "faults"], "")
    for name, version in toolchain.PINNED.items():
        folder = f"{name.replace('-', '_')}-1.dist-info"
        files[f"{folder}/METADATA"] = f"Name: {name}\nVersion: {version}\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "xclbinutil").chmod(0o755)
    monkeypatch.setattr(system, "ROOT", tmp_path)
    monkeypatch.setattr(system, "memlock_limit", lambda: None)
    for variable, first in (("PATH", tmp_path), ("PYTHONPATH", STAND_INS)):
        monkeypatch.setenv(variable, str(first), prepend=os.pathsep)
    for folder in (tmp_path, STAND_INS):
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("STAND_IN_FAULTS", str(tmp_path / "faults"))

    def counts():
        return Counter((tmp_path / "log").read_text().splitlines())

    return SimpleNamespace(root=tmp_path, counts=counts, doom=(tmp_path / "faults").write_text)
