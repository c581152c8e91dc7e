"""The `wakeful` command. Heavy modules are imported only by the command that needs them."""

import os
import signal
import sys

from wakeful.cli.app import app
from wakeful.cli.compatibility import translate_arguments


def main() -> None:
    # Our own pool does the arithmetic. NumPy's would only spin beside it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not os.isatty(2):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(args=translate_arguments(sys.argv[1:]), prog_name="wakeful")
