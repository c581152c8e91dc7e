"""A strict stand-in for XRT's bindings, over the simulator. A buffer's two sides meet only in sync.

STAND_IN_LOG names a file that gets a line per upload and per chain. STAND_IN_FAULTS names one whose
lines are the fates of the next runs: error, crash, hang, garbage, or evicted from the cores.
"""

import enum
import os
import pickle
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from aie.iron import design_from

from wakeful.backends.xdna import old_simulator as simulator

xrt_info_device = SimpleNamespace(name=object())
xclBOSyncDirection = enum.Enum("Direction", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
ert_cmd_state = enum.Enum("State", "ERT_CMD_STATE_NEW ERT_CMD_STATE_COMPLETED ERT_CMD_STATE_ERROR")


def _log(line):
    with Path(os.environ["STAND_IN_LOG"]).open("a") as file:
        print(line, file=file)


class device:
    def __init__(self, index, /):
        assert index == 0
        self.registered, self.contexts = set(), 0

    def get_info(self, what, /):
        assert what is xrt_info_device.name
        return os.environ.get("STAND_IN_NAME", "RyzenAI-npu4")

    def register_xclbin(self, binary, /):
        self.registered.add(binary)


class xclbin:
    def __init__(self, path, /):
        assert type(path) is str
        self.recorded = pickle.loads(Path(path).read_bytes())

    def get_uuid(self):
        return SimpleNamespace(of=self)

    def get_kernels(self):
        return [SimpleNamespace(get_name=lambda: "MLIR_AIE")]


class hw_context:
    def __init__(self, owner, uuid, /):
        assert uuid.of in owner.registered
        owner.contexts += 1
        assert owner.contexts <= 6
        self.owner, self.recorded, self.memories = owner, uuid.of.recorded, {}
        _log(f"contexts {owner.contexts}")

    def __del__(self):
        self.owner.contexts -= 1


class bo:
    cacheable, host_only = object(), object()

    def __init__(self, owner, size, flags, group, /):
        assert isinstance(owner, device) and type(size) is int
        assert flags is (bo.cacheable if group == 1 else bo.host_only)
        self.group, self._host, self.memory = group, bytearray(size), np.full(size, 0x7F, np.uint8)

    def map(self):
        return memoryview(self._host)

    def sync(self, direction, size, offset, /):
        assert size > 0 and 0 <= offset <= len(self.memory) - size
        part = slice(offset, offset + size)
        if direction is xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE:
            self.memory[part] = np.frombuffer(self._host, np.uint8)[part]
            _log(f"{'upload' if size == len(self.memory) else 'patch'} {self.group}")
        else:
            self._host[part] = self.memory[part].tobytes()


class kernel:
    def __init__(self, context, name, /):
        assert name == "MLIR_AIE"
        self.context = context

    def group_id(self, index, /):
        return index

    def __call__(self, *arguments):
        started = run(self)
        for index, argument in enumerate(arguments):
            started.set_arg(index, argument)
        started._execute()
        return started


class run:
    def __init__(self, of, /):
        self._kernel, self._arguments, self._state = of, {}, ert_cmd_state.ERT_CMD_STATE_NEW

    def set_arg(self, index, value, /):
        assert type(value) in (int, bo)
        self._arguments[index] = value

    def state(self):
        return self._state

    def wait(self, milliseconds=0, /):
        return self._state

    def _execute(self):
        opcode, instructions, length, *buffers = (v for _, v in sorted(self._arguments.items()))
        assert (opcode, length) == (3, len(instructions.memory))
        assert [buffer.group for buffer in buffers] == [3, 4, 5]
        design = design_from(self._kernel.context.recorded, pickle.loads(instructions.memory))
        assert [len(b.memory) for b in buffers] == [block.bytes for block in design.buffers]
        faults = Path(os.environ["STAND_IN_FAULTS"])
        fate, _, rest = faults.read_text().partition("\n")
        faults.write_text(rest)
        if fate == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(100 * (fate == "hang"))
        if fate == "evicted":
            self._kernel.context.memories.clear()
        if fate != "garbage":
            simulator.run(design, [b.memory for b in buffers], self._kernel.context.memories)
        self._state = ert_cmd_state[f"ERT_CMD_STATE_{'ERROR' if fate == 'error' else 'COMPLETED'}"]


class runlist:
    def __init__(self, hwctx):
        self._context, self._runs, self._started = hwctx, [], False

    def add(self, run):
        assert run._kernel.context is self._context
        self._runs.append(run)

    def execute(self):
        self._started = True

    def wait(self):
        assert self._started
        _log(f"chain {len(self._runs)}")
        for each in self._runs:
            each._execute()


if os.environ.get("STAND_IN_OLD"):
    del runlist
