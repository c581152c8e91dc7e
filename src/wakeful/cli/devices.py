"""`wakeful devices`."""

import json
from pathlib import Path
from typing import Any

import wakeful
from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.self_test import self_test
from wakeful.cli.outputs import print_text
from wakeful.errors import DeviceError


def _examine(name: str) -> dict[str, Any]:
    accelerator = devices.ACCELERATORS.get(name)
    found = {"name": name, "description": accelerator.description if accelerator else "the CPU"}
    try:
        backend = devices.open_accelerator(name) if accelerator else CpuBackend("int8", None)
    except DeviceError as error:
        return found | {"status": "missing", "detail": str(error).partition(": ")[2] or str(error)}
    if isinstance(backend, CpuBackend):
        found["description"] = f"our {backend.tier} kernels, on {backend.threads} threads"
    try:
        detail = f"the self-test's error is {self_test(backend):.2%}"
        if not isinstance(backend, CpuBackend):
            devices.trust_decoder(backend)
    except DeviceError as error:
        return found | {"status": "failed", "detail": f"{error}; check its driver and package"}
    is_simulator = not isinstance(backend, CpuBackend) and backend.is_simulator
    return found | {"status": "simulator" if is_simulator else "ready", "detail": detail}


def run(as_json: bool, report: bool, compile: bool) -> None:
    if compile:
        from wakeful.backends.xdna import catalogue, toolchain

        for stream in catalogue.all_streams():
            print_text(f"{stream.design.name}: {len(toolchain.compiled(stream)[0]):,} bytes\n")
        return
    names = "cpu", *devices.ACCELERATORS
    if report:
        from wakeful.backends.xdna import system

        facts = {"wakeful": wakeful.__version__, "xdna": system.report()}
        text = json.dumps(facts | {"devices": list(map(_examine, names))}, indent=2)
        print_text(text.replace(str(Path.home()) + "/", "~/") + "\n")
    elif as_json:
        print_text(json.dumps(list(map(_examine, names)), indent=2) + "\n")
    else:
        row = "{name:<15}{status:<11}{description}\n{:26}{detail}\n"
        print_text("".join(row.format("", **_examine(name)) for name in names))
