"""The options of every recogniser together, as the command, Python and the daemon offer them."""

from collections.abc import Mapping
from typing import Any

from wakeful.declarations import Declaration, check_names
from wakeful.errors import OptionError
from wakeful.recognizers import registry
from wakeful.speech.options import Options


def declared_options(only_live: bool = False) -> dict[str, Declaration]:
    return {
        name: declaration
        for family in registry.FAMILIES.values()
        for name, declaration in family.options.declarations().items()
        if declaration.is_live or not only_live
    }


def parse_options(given: Mapping[str, Any], kind: type[Options] | None = None) -> Options:
    """Check a caller's keywords or a client's JSON.

    `kind` is the class of options that the model takes. Another recogniser's option passes only at
    its default. If the model is not known yet, the first class that has all the options is taken.
    """
    known = declared_options()
    check_names(given, known)
    values = {name: known[name].checked(value) for name, value in given.items()}
    values = {name: value for name, value in values.items() if value != known[name].default}
    families = registry.FAMILIES.values()
    if kind is None:
        kinds = (family.options for family in families)
        kind = next((k for k in kinds if values.keys() <= k.declarations().keys()), Options)
    for name, value in values.items():
        if name not in kind.declarations():
            owner = next(family for family in families if name in family.options.declarations())
            raise OptionError(f"this model cannot honour {name}={value!r:.40}; {owner.example} can")
    return kind(**values)


def options_as(kind: type[Options], options: Options) -> Options:
    """The same options for a model that takes `kind`. Any that it cannot honour are refused."""
    return options if type(options) is kind else parse_options(options.to_json(), kind)
