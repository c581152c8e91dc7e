"""The public interface is kept for good: `interface.txt` may gain lines, and never lose one."""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path

import typer

import wakeful
from wakeful.cli.app import app
from wakeful.recognizers import registry


def parameters(name, function):
    for place, found in enumerate(inspect.signature(function).parameters.values()):
        where = place if found.kind is found.POSITIONAL_OR_KEYWORD else "keyword"
        default = "" if found.default is found.empty else f"={found.default!r}"
        yield f"{name}({where}: {found.name}{default})"


def lines():
    for name in wakeful.__all__:
        thing = getattr(wakeful, name)
        yield f"{name}({', '.join(base.__name__ for base in thing.__bases__)})"
        if name in ("Transcriber", "LanguageModel"):
            yield from parameters(name, thing)
        yield from (
            f"{name}.{field.name}" for field in (fields(thing) if is_dataclass(thing) else ())
        )
        for member, value in vars(thing).items():
            if not member.startswith("_"):
                yield f"{name}.{member}"
                yield from parameters(f"{name}.{member}", value) if callable(value) else ()
    for family in registry.FAMILIES.values():
        yield from (f"option {field.name}={field.default!r}" for field in fields(family.options))
    for name, command in typer.main.get_command(app).commands.items():
        for flag in command.params:
            yield from (
                f"wakeful {name} {spelling}" for spelling in (*flag.opts, *flag.secondary_opts)
            )


def test_it_is_what_is_pinned():
    pinned = set(Path(__file__).with_name("interface.txt").read_text("utf-8").splitlines())
    assert pinned - set(lines()) == set(), "programs written against these would break"
    assert set(lines()) - pinned == set(), "add these to interface.txt, if they are to be kept"


def test_the_package_says_that_it_is_typed():
    assert Path(wakeful.__file__).with_name("py.typed").exists()
