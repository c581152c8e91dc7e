"""Stands in for the native module, and runs each step in a build of native/tests/replay.cpp."""

import struct
import subprocess
from pathlib import Path

import numpy as np

NATIVE = Path(__file__).parents[2] / "native"
WRITTEN_KINDS = (3, 4, 5)
X86_TIERS = ["avx2", "avx_vnni", "avx512", "avx512_vnni"]
VNNI_TIERS = ["avx512_vnni", "avx512_zen", "amx"]


def compiled_as(tiers):
    """The names of their object files. One file holds all the tiers that use AVX-512 VNNI."""
    return {"avx512_vnni" if tier in VNNI_TIERS else tier for tier in tiers}


def unused_tiers(used):
    used = compiled_as(used)
    return f"-DWAKEFUL_UNUSED_TIERS={';'.join(tier for tier in X86_TIERS if tier not in used)}"


def build(folder, *definitions, target="all"):
    options = ["-DWAKEFUL_REPLAY=ON", "-DWAKEFUL_WERROR=ON", *definitions]
    for arguments in (
        ["-S", NATIVE, "-B", folder, "-GNinja", *options],
        ["--build", folder, "--target", target],
    ):
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return folder / "replay"


def encode(thing):
    """Tuples are records; lists, text and arrays come after their length."""
    if isinstance(thing, str | np.ndarray):
        data = thing.encode() if isinstance(thing, str) else thing.tobytes()
        return encode(len(data)) + data
    if isinstance(thing, tuple | list):
        length = encode(len(thing)) if isinstance(thing, list) else b""
        return length + b"".join(map(encode, thing))
    return struct.pack("<d", thing)


def buffers_in_order(values, read, written):
    sources = {False: iter(read), True: iter(written)}
    return [next(sources[kind in WRITTEN_KINDS], np.zeros(0)) for kind, _, _ in values if kind]


class Replay:
    def __init__(self, command, threads=3):
        self._threads = threads
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._tiers = self._read().decode().split()

    def _read(self):
        header = self._process.stdout.read(8)
        assert header, f"the replay program died with status {self._process.wait()}"
        return self._process.stdout.read(int(struct.unpack("<d", header)[0]))

    def close(self):
        self._process.communicate()
        assert self._process.returncode == 0

    def tiers(self):
        return self._tiers

    def Program(self, tier, values, nodes):
        replay = self

        class Program:
            def run(self, pool, scratch, axis_rows, read, written, pause=None):
                is_written = [kind in WRITTEN_KINDS for kind, _, _ in values if kind]
                buffers = buffers_in_order(values, read, written)
                request = tier, replay._threads, values, nodes, axis_rows, buffers
                replay._process.stdin.write(encode(request))
                replay._process.stdin.flush()
                error, *results = (replay._read() for _ in range(len(buffers) + 1))
                if error:
                    raise ValueError(error.decode())
                for buffer, result, flag in zip(buffers, results, is_written, strict=True):
                    if flag:
                        buffer[...] = np.frombuffer(result, buffer.dtype).reshape(buffer.shape)

        return Program()
