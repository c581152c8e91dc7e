"""python -m fuzz TARGET [libFuzzer's flags]. It needs atheris, and for `native` clang."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
_FLAGS = ["-max_total_time=300", "-timeout=60", "-max_len=128"]


def fuzz_native(flags: list[str], folder: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from support import boundary, replay
    from wakeful import _native

    for number, (name, precision) in enumerate(boundary.RECORDED):
        values, nodes, rows, read, written = boundary.record(name, precision)
        program = list(map(tuple, values)), list(map(tuple, nodes))
        request = (
            _native.tiers()[-1],
            1,
            *program,
            rows,
            replay.buffers_in_order(values, read, written),
        )
        (folder / str(number)).write_bytes(replay.encode(request))
    checks = "-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
    options = (
        "-DCMAKE_CXX_COMPILER=clang++",
        "-DCMAKE_BUILD_TYPE=None",
        f"-DCMAKE_CXX_FLAGS={checks}",
    )
    options += ("-DWAKEFUL_FUZZ=ON", replay.unused_tiers(_native.tiers()[-1:]))
    program = replay.build(ROOT / "build/fuzz", *options).with_name("fuzz")
    # Sanitizers of this age cannot cope with the widest address randomisation.
    command = ["setarch", os.uname().machine, "-R", program, *flags]
    sys.exit(subprocess.call(command, env=os.environ | {"WAKEFUL_REQUESTS": str(folder)}))


def main() -> None:
    name, flags = sys.argv[1], [*_FLAGS, *sys.argv[2:]]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAKEFUL_CACHE"] = folder
        if name == "native":
            fuzz_native(flags, Path(folder))
        import atheris

        with atheris.instrument_imports(include=["wakeful"]):
            from fuzz.targets import TARGETS
        atheris.Setup([name, *flags], TARGETS[name])
        atheris.Fuzz()


if __name__ == "__main__":
    main()
