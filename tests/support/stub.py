"""Writes `wakeful/__init__.pyi`, in which editors and type checkers find the public names.

Neither can see keywords that are derived at run time, so the stub spells out `Transcriber`'s.
After changing an option's declaration, run `python tests/support/stub.py`.
"""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import wakeful

PATH = Path(__file__).parents[2] / "src" / "wakeful" / "__init__.pyi"
HEAD = """\
# Made by tests/support/stub.py from the options' declarations.
# ruff: noqa: E501, I001, UP043
# fmt: off
from collections.abc import Generator, Iterable, Mapping
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from wakeful.api import transcriber
from wakeful.api.transcriber import OnProgress
from wakeful.audio.source import AudioSource
from wakeful.speech.live.events import ListenEvent
"""


def keyword(parameter):
    written = str(parameter.annotation).replace("typing.", "")
    written = re.sub(r"<class '(\w+)'>|collections\.abc\.|os\.", r"\1", written)
    written = " | ".join(sorted(written.split(" | "), key=lambda part: (part == "None", part)))
    return f"{parameter.name}: {written} = {parameter.default!r}"


def method(function):
    """Its own parameters are copied from its source, which has their types' short names."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    node.args.kwarg = None
    own = ast.unparse(node.args).replace("=", " = ").replace("SAMPLE_RATE", "16000")
    names = {argument.arg for argument in node.args.args + node.args.kwonlyargs}
    added = [
        keyword(p) for n, p in inspect.signature(function).parameters.items() if n not in names
    ]
    lines = [own if node.args.kwonlyargs else f"{own}, *", *added]
    return (
        f"def {node.name}(  # type: ignore[override]\n"
        + "".join(f"    {line},\n" for line in lines)
        + f") -> {ast.unparse(node.returns)}:\n"
        + textwrap.indent(f'"""{function.__doc__}\n"""\n', "    ")
    )


def stub():
    modules = {name: getattr(wakeful, name).__module__ for name in wakeful.__all__}
    del modules["Transcriber"]
    imports = sorted(f"from {module} import {name} as {name}\n" for name, module in modules.items())
    members = vars(wakeful.Transcriber).items()
    methods = [method(each) for name, each in members if name[0] != "_" and has_options(each)]
    body = "\n".join([f'"""{inspect.getdoc(wakeful.Transcriber)}\n"""\n', *methods])
    return (
        f"{HEAD}{''.join(imports)}\n__version__: str\n\n"
        f"class Transcriber(transcriber.Transcriber):\n{textwrap.indent(body, '    ')}"
    )


def has_options(function):
    return hasattr(function, "__signature__")


if __name__ == "__main__":
    PATH.write_text(stub(), "utf-8")
