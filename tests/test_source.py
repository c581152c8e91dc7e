"""Rules for the package's source that import-linter cannot check."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import wakeful

PACKAGE = Path(wakeful.__file__).parent


def test_lfm2_audio_is_named_only_in_its_own_folders_and_the_registry():
    name = re.compile(r"""lfm[\d._ -]*audio|speech_?lm|LiquidAI|["']lfm["']""", re.IGNORECASE)
    sources = (path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".js", ".html"))
    naming = {
        path.relative_to(PACKAGE).as_posix()
        for path in sources
        if name.search(path.read_text("utf-8")) and path.parent.name != "lfm2_audio"
    }
    assert naming == {"recognizers/registry.py"}


def test_no_two_classes_have_one_name():
    modules = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                modules[node.name].append(path.relative_to(PACKAGE).as_posix())
    assert {name: paths for name, paths in modules.items() if len(paths) > 1} == {}
