"""What a machine needs in order to reach its NPU, each lack with its fix."""

import os
import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from wakeful.backends.xdna import toolchain
from wakeful.backends.xdna.chips import CHIPS, Chip
from wakeful.backends.xdna.host import MEMLOCK_FIX, XrtArray
from wakeful.errors import DeviceError
from wakeful.system.cgroups import read_line

ROOT = Path("/")
_PCI_IDS = {("0x1022", "0x1502"), ("0x1022", "0x17f0")}
_MIN_MEMLOCK_BYTES = 1 << 30  # weights stay in pinned memory


def _pci_devices() -> list[Path]:
    folders = sorted(ROOT.glob("sys/bus/pci/devices/*"))
    return [f for f in folders if (read_line(f / "vendor"), read_line(f / "device")) in _PCI_IDS]


def _nodes() -> list[Path]:
    return [
        ROOT / "dev/accel" / n.name for device in _pci_devices() for n in device.glob("accel/*")
    ]


def memlock_limit() -> int | None:
    import resource

    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _python_with_pyxrt() -> str | None:
    if find_spec("pyxrt"):
        return sys.executable
    chosen = os.environ.get("WAKEFUL_XRT_PYTHON")
    for python in filter(None, map(shutil.which, [chosen] if chosen else ["/usr/bin/python3"])):
        # Not in the working folder, from which an older Python cannot be kept from importing.
        probe = subprocess.run([python, "-c", "import pyxrt"], capture_output=True, cwd="/")
        if not probe.returncode:
            return python
    return None


def check() -> str:
    """Return a Python that has pyxrt, or raise DeviceError for the first thing that is missing."""
    if sys.platform != "linux":
        raise DeviceError("the open toolchain needs Linux; on Windows, use the vitisai device")
    if not _pci_devices():
        raise DeviceError(
            "no Ryzen AI NPU was found; check the BIOS, or try the simulator, xdna-sim"
        )
    if not (nodes := _nodes()):
        raise DeviceError(
            "the amdxdna driver is not loaded; use Linux 6.14 or later, or amdxdna-dkms"
        )
    if not os.access(nodes[0], os.R_OK | os.W_OK):
        raise DeviceError(f"{nodes[0]} cannot be opened; join the group render, and log in again")
    if (limit := memlock_limit()) is not None and limit < _MIN_MEMLOCK_BYTES:
        raise DeviceError(f"the memlock limit is {limit >> 20} MB; {MEMLOCK_FIX}")
    if not (python := _python_with_pyxrt()):
        raise DeviceError(
            "no Python here has pyxrt; install XRT 2.21 or later with its bindings (not PyPI's "
            "xrt), and name their Python in WAKEFUL_XRT_PYTHON"
        )
    toolchain.check()
    return python


def chip_named(device_name: str) -> Chip:
    for chip in CHIPS.values():
        if any(mark in device_name for mark in chip.marks):
            return chip
    raise DeviceError(f"XRT calls the device {device_name!r}, which is no chip that we know")


def open_array() -> tuple[Chip, XrtArray]:
    host = XrtArray(check(), memlock_limit(), share=not os.environ.get("WAKEFUL_XDNA_COPY"))
    return chip_named(host.device_name), host


def report() -> dict[str, object]:
    """Describe the NPU's set-up for a bug report, naming no user and no path of theirs."""
    if sys.platform != "linux":
        return {"system": platform.system()}
    return {
        "kernel": platform.release(),
        "python": platform.python_version(),
        "chips": [
            f"{read_line(d / 'device')} rev {read_line(d / 'revision')}" for d in _pci_devices()
        ],
        "firmware": [read_line(device / "fw_version") for device in _pci_devices()],
        "driver_nodes": {node.name: os.access(node, os.R_OK | os.W_OK) for node in _nodes()},
        "memlock": memlock_limit() or "unlimited",
        "pyxrt": bool(_python_with_pyxrt()),
        "xclbinutil": bool(shutil.which("xclbinutil")),
        **toolchain.installed_versions(),
    }
