"""Derives a command's flags from a dataclass of declared options, and fills it from them."""

from collections.abc import Callable, Mapping
from dataclasses import field, fields
from inspect import Parameter, Signature, get_annotations
from typing import Any, NamedTuple

import typer

from wakeful.declarations import Declaration, Declared
from wakeful.errors import OptionError
from wakeful.recognizers.options import declared_options, parse_options
from wakeful.speech.options import Options


class _Group(NamedTuple):
    options: type[Declared]
    wanted: Callable[[Declaration], bool]
    readers: Mapping[str, Callable[[Any], object]]


def group(
    options: type[Declared],
    wanted: Callable[[Declaration], bool] = lambda _: True,
    **readers: Callable[[Any], object],
) -> Any:
    """A command's field that has a flag for each wanted option of a class.

    `Options` stands for those of every recogniser. A reader gives the value of an option whose
    flag holds something else, such as a file's name.
    """
    return field(metadata={_Group: _Group(options, wanted, readers)})


class Flags:
    """The flags of one command. Its own option hides a group's option of the same name."""

    def __init__(self, command: type[Declared]) -> None:
        self._command, self._own = command, command.declarations()
        self._declarations: dict[str, Declaration] = {}  # of all its flags, as the help lists them
        self._groups: dict[str, tuple[type[Declared], list[str]]] = {}  # with their flags' names
        self._readers: dict[str, Callable[[Any], object]] = {}
        every = fields(command)  # type: ignore[arg-type]
        for each in sorted(every, key=lambda each: each.name not in get_annotations(command)):
            if _Group in each.metadata:
                self._add_group(each.name, each.metadata[_Group])
            else:
                self._declarations[each.name] = self._own[each.name]

    def _add_group(self, name: str, group: _Group) -> None:
        every = declared_options() if group.options is Options else group.options.declarations()
        members = {
            n: each for n, each in every.items() if group.wanted(each) and n not in self._own
        }
        self._declarations |= members
        self._groups[name] = group.options, list(members)
        self._readers |= group.readers

    def signature(self) -> Signature:
        """That of a function from which Typer makes the command."""
        return Signature([self._parameter(each) for each in self._declarations.values()])

    def parse(self, given: Mapping[str, Any]) -> Declared:
        """The command, from what Typer passes to a function with that signature."""
        values = {name: self._value(each, given[name]) for name, each in self._declarations.items()}
        for field_name, (kind, names) in self._groups.items():
            members = {name: values.pop(name) for name in names}
            values[field_name] = parse_options(members) if kind is Options else kind(**members)
        return self._command(**values)

    def _parameter(self, declared: Declaration) -> Parameter:
        kind, default, metavar = declared.kind, declared.default, declared.metavar
        if declared.name in self._readers:
            kind = str
        if declared.is_repeated:
            kind, default = list[kind], default or None  # type: ignore[valid-type]
        elif declared.is_tuple:
            kind, default = str, ",".join(map(str, default)) or None
        elif _can_be_turned_off(declared):
            kind, default, metavar = str, f"{default:g}", "FLOAT|None"
        shown = declared.shown_default or True
        if declared.is_argument:
            info = typer.Argument(default, help=declared.help, metavar=metavar, show_default=shown)
        else:
            info = typer.Option(
                default,
                *declared.flags,
                help=declared.help,
                metavar=metavar,
                show_default=shown,
                envvar=declared.variable,
            )
        return Parameter(declared.name, Parameter.KEYWORD_ONLY, default=info, annotation=kind)

    def _value(self, declared: Declaration, given: Any) -> Any:
        if given is not None and declared.name in self._readers:
            return self._readers[declared.name](given)
        if not _can_be_turned_off(declared):
            return given
        try:
            return None if given.lower() == "none" else float(given)
        except ValueError:
            raise OptionError(f"{declared.name} must be a number or None, not {given!r}") from None


def _can_be_turned_off(declared: Declaration) -> bool:
    """Whether it is a threshold that has a default, and whose flag may be the word None."""
    return declared.kind is float and declared.is_optional and declared.default is not None
