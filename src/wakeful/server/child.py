"""The heavy model's process. It prints one line, with its devices or with why it failed."""

import json
import os
import sys
import threading

from wakeful.errors import WakefulError
from wakeful.server.run import serve
from wakeful.server.settings import DaemonSettings


def _end_with_the_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print

    def report(outcome: object) -> None:
        print(json.dumps(outcome), file=parent, flush=True)

    try:
        serve(DaemonSettings(**json.loads(sys.argv[1])), lambda daemon: report(daemon.models()[0]))
    except (WakefulError, MemoryError) as error:
        report({"error": str(error) or "out of memory"})
    os._exit(0)


if __name__ == "__main__":
    main()
