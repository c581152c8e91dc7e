"""`wakeful devices`."""

import json
from typing import Any

from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.self_test import self_test
from wakeful.cli.commands import DevicesCommand
from wakeful.cli.outputs import print_text
from wakeful.errors import DeviceError, OptionError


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
        detail = f"the self-test's error is {self_test(backend, for_text=False):.2%}"
        if not isinstance(backend, CpuBackend):
            devices.trust_decoder(backend)
    except DeviceError as error:
        return found | {"status": "failed", "detail": f"{error}; check its driver and package"}
    try:
        self_test(backend, for_text=True)
    except DeviceError as error:
        detail += f"; it runs speech only, since for language models {error}"
    is_simulator = not isinstance(backend, CpuBackend) and backend.is_simulator
    return found | {"status": "simulator" if is_simulator else "ready", "detail": detail}


def run(command: DevicesCommand) -> None:
    if command.check:
        if command.as_json or command.report or command.compile:
            raise OptionError("--check cannot be used with --json, --report or --compile")
        from wakeful.cli.npu_check import check_npu

        check_npu(command.check)
        return
    if command.compile:
        from wakeful.backends.xdna import catalogue, toolchain

        for stream in catalogue.all_streams():
            print_text(f"{stream.design.name}: {len(toolchain.compiled(stream)[0]):,} bytes\n")
        return
    names = "cpu", *devices.ACCELERATORS
    if command.report:
        from wakeful.backends.xdna import system
        from wakeful.cli.npu_check import report_text

        print_text(report_text({"xdna": system.report(), "devices": list(map(_examine, names))}))
    elif command.as_json:
        print_text(json.dumps(list(map(_examine, names)), indent=2) + "\n")
    else:
        row = "{name:<15}{status:<11}{description}\n{:26}{detail}\n"
        print_text("".join(row.format("", **_examine(name)) for name in names))
