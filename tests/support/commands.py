"""The `wakeful` command, in this process or in one of its own."""

import signal
import sys
from pathlib import Path

from typer.testing import CliRunner

from wakeful.cli.app import app
from wakeful.cli.compatibility import translate_arguments

COMMAND = [sys.executable, "-m", "wakeful"]


def wakeful(*arguments, **options):
    result = CliRunner().invoke(app, translate_arguments(list(map(str, arguments))), **options)
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return result


def transcribe(*arguments):
    return wakeful("transcribe", "--model", "tiny", *arguments)


def names(folder):
    found = (path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))
    return sorted(name for name in found if ".wakeful-sources" not in name)


def heed_interrupts():
    """For `preexec_fn`: a shell's background job starts with them ignored, and nohup's too."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
