"""What the user is told on standard error: progress, warnings and failures."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from wakeful.cli.interrupts import exit_interrupted
from wakeful.errors import OptionError, WakefulError

FAILED, MISUSED, PIPE_CLOSED = 1, 2, 141
_MAX_NAMES = 5
# How the loader, the threading module and the system say it.
_LACK_OF_MEMORY = re.compile("failed to map segment|can.t start new thread|annot allocate memory")


def tell(message: object) -> None:
    """Print one line on standard error, escaping what a terminal would take as a command."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(message))
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:  # nobody reads it any more, which is no reason to give up the work
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + (f" and {more} more" if more > 0 else "")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")


def _is_new(message: str, said: set[str]) -> bool:
    count = len(said)
    said.add(message)
    return len(said) > count


@contextmanager
def reporting_failures() -> Iterator[None]:
    """Ends each expected failure with one line and a status, not with a traceback."""
    logger = logging.getLogger("wakeful")
    handler = logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    said: set[str] = set()  # a model on an NPU has hundreds of graphs to prepare
    handler.addFilter(lambda record: _is_new(record.getMessage(), said))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except WakefulError as error:
        tell(f"error: {error}")
        raise typer.Exit(MISUSED if isinstance(error, OptionError) else FAILED) from None
    except KeyboardInterrupt:
        exit_interrupted()
    except BrokenPipeError:
        os._exit(PIPE_CLOSED)
    except Exception as error:
        if not (isinstance(error, MemoryError) or _LACK_OF_MEMORY.search(str(error))):
            raise
        tell("error: out of memory; try a smaller model or --batch-size")
        raise typer.Exit(FAILED) from None
    finally:
        logger.removeHandler(handler)


class ProgressBar:
    """A progress bar, shown only on a terminal. What is printed meanwhile appears above it."""

    def __init__(self, wanted: bool) -> None:
        self._bar: Any = None
        if wanted and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True, soft_wrap=True),
                transient=True,
                refresh_per_second=4,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("", total=None)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def start(self, label: str) -> None:
        if self._bar:
            self._bar.start()  # not sooner, or it would fight a download's
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task("".join(filter(str.isprintable, label)), total=None)

    def update(self, seconds: float, expected_seconds: float | None) -> None:
        if self._bar:
            self._bar.update(self._task, completed=seconds, total=expected_seconds)
