"""The back ends. Each is imported only when it is chosen."""

from wakeful.errors import DeviceError, OptionError
from wakeful.graph.protocols import Backend

DEVICES = ("auto", "cpu", "reference")
PRECISIONS = ("int8", "int4", "f32")


def open_backends(device: str, precision: str | None, threads: int | None) -> list[Backend]:
    """The back ends to plan over, best first. The last one accepts every op."""
    if device not in DEVICES:
        raise DeviceError(
            f"device {device!r} is not available; this version runs on: {', '.join(DEVICES)}"
        )
    if precision is not None and precision not in PRECISIONS:
        raise OptionError(
            f"precision {precision!r} is not available; choose from: {', '.join(PRECISIONS)}"
        )
    if device == "reference":
        if precision not in (None, "f32"):
            raise OptionError("the reference device computes in f32 only")
        from wakeful.backends.reference import ReferenceBackend

        return [ReferenceBackend()]
    from wakeful.backends.cpu.backend import CpuBackend

    return [CpuBackend(precision or "int8", threads)]
