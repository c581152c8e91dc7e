"""The Typer application, made from the commands' declarations."""

from collections.abc import Callable
from importlib import import_module

import typer

import wakeful
from wakeful.cli.commands import COMMANDS
from wakeful.cli.console import reporting_failures
from wakeful.cli.flags import Flags
from wakeful.cli.interrupts import importing


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Fast speech recognition and small language models on your own machine.",
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,  # Rich alone takes longer to import than the help may take
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    for name, command in COMMANDS.items():
        app.command(name, help=command.__doc__)(_callback(name, Flags(command)))
    return app


def _callback(name: str, flags: Flags) -> Callable[..., None]:
    def run(**given: object) -> None:
        with reporting_failures():
            command = flags.parse(given)
            with importing():  # only now, since it may be heavy
                module = import_module(f"wakeful.cli.{name}")
            status = module.run(command)
        raise typer.Exit(status or 0)

    run.__signature__ = flags.signature()  # type: ignore[attr-defined]
    return run


def _show_version(asked: bool) -> None:
    if asked:
        print(f"wakeful {wakeful.__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


app = make_app()
