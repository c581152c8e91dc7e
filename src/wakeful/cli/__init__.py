"""The `wakeful` command. Heavy modules are imported only by the command that needs them."""

import gc
import os
import sys

_START_UP_OBJECTS = 100_000  # about as many as a command's imports make


def main() -> None:
    try:
        _put_off_garbage_collection()
        _open_closed_streams()
        _run()
    except KeyboardInterrupt:  # before a command could take it up
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # or Python would search all objects for cycles several times as it exits


def _put_off_garbage_collection() -> None:
    """Imports make few cycles, yet would set off a hundred collections. Only the first is late."""
    thresholds = gc.get_threshold()

    def restore(*_: object) -> None:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(restore)

    gc.callbacks.append(restore)
    gc.set_threshold(_START_UP_OBJECTS)


def _open_closed_streams() -> None:
    """Or the next file to be opened would get that descriptor, and a library's messages."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            mode = "w" if descriptor else "r"
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace", closefd=False))


def _run() -> None:
    from wakeful.cli.interrupts import importing, interrupt_on_termination

    # Our own pool does the arithmetic. NumPy's would only spin beside it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not os.isatty(2):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    interrupt_on_termination()
    with importing():
        from wakeful.cli.app import app
        from wakeful.cli.compatibility import translate_arguments
    app(args=translate_arguments(sys.argv[1:]), prog_name="wakeful")
