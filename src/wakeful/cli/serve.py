"""`wakeful serve`."""

import os

from wakeful.cli.commands import ServeCommand
from wakeful.server.run import serve


def run(command: ServeCommand) -> None:
    serve(command.settings)
    os._exit(0)  # a model may still be loading on another thread
