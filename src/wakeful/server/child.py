"""The heavy model's process. It reads its settings as one line, and prints one: its devices
and address, or why it failed.
"""

import json
import os
import threading
from typing import BinaryIO

from wakeful.errors import WakefulError
from wakeful.server.run import serve
from wakeful.server.settings import DaemonSettings


def _end_with_the_parent(pipe: BinaryIO) -> None:
    pipe.read()
    os._exit(0)


def main() -> None:
    # On Windows, a library cannot be loaded while a thread waits on standard input itself.
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not (settings := pipe.readline()):
        return
    threading.Thread(target=_end_with_the_parent, args=[pipe], daemon=True).start()
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that what libraries print cannot be taken for the report

    def report(outcome: object) -> None:
        print(json.dumps(outcome), file=parent, flush=True)

    try:
        serve(
            DaemonSettings(**json.loads(settings)),
            lambda daemon, address: report({**daemon.models()[0], "address": address}),
        )
    except (WakefulError, MemoryError) as error:
        report({"error": str(error) or "out of memory"})
    os._exit(0)


if __name__ == "__main__":
    main()
