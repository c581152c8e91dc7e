"""The examples of this manual and of the released one run, and the links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from support import examples
from support.examples import ROOT
from support.language_checkpoints import SMOL
from support.media import load_clip, write_audio
from wakeful import defaults
from wakeful.api import loader
from wakeful.cli.app import app
from wakeful.cli.compatibility import translate_arguments

WITH_EXAMPLES = [*examples.PAGES, examples.RELEASED]
COMMANDS = examples.commands(WITH_EXAMPLES)
PROGRAMS = list(dict.fromkeys(examples.blocks("python", WITH_EXAMPLES)))
PAGES = sorted({*ROOT.glob("*.md"), *examples.PAGES})
# These need hardware, an extra, a cluster or minutes. Other tests run them; here they are parsed.
NOT_RUN = re.compile(
    r"wakeful (serve|listen|say|bench|devices|calibrate)"
    r"|lfm2|--(device|ray|server|remove|install)| -$|chat$"
)


@pytest.fixture
def folder(tmp_path, monkeypatch, speaker_model):
    """With the files that the examples name, and a smaller language model for the default."""
    locate = loader.locate
    monkeypatch.setattr(
        loader,
        "locate",
        lambda name, *more, **named: locate(
            SMOL if name == defaults.LANGUAGE_MODEL else name, *more, **named
        ),
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAKEFUL_SPEAKER_MODEL", str(speaker_model))
    for name in ("meeting.mp3", "ann.wav"):
        write_audio(tmp_path / name, load_clip("sentence-00"))
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    (tmp_path / "archive").mkdir()
    (tmp_path / "names.txt").write_text("Zorvex\n")
    for name in ("talk.mp3", "film.mkv", "call.wav", "archive/one.flac"):
        write_audio(
            tmp_path / name, load_clip("thanks"), codec="flac" if name == "film.mkv" else None
        )


@pytest.mark.parametrize("line", COMMANDS)
def test_each_command_is_understood(line):
    name, *arguments = translate_arguments(shlex.split(line)[1:])
    root = typer.main.get_command(app)
    if name.startswith("-"):
        assert any(name in flag.opts for flag in root.params)
    else:
        assert root.commands[name].make_context(name, arguments).params


@pytest.mark.whole
@pytest.mark.parametrize("line", sorted(line for line in COMMANDS if not NOT_RUN.search(line)))
def test_each_command_runs(line, folder):
    brief = ["--max-tokens", "8"] * line.startswith("wakeful chat")
    result = CliRunner().invoke(app, [*shlex.split(line)[1:], *brief], input="Some notes.")
    assert result.exit_code == 0, result.output


@pytest.mark.whole
@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_each_python_example_runs(number, folder, capsys):
    exec(PROGRAMS[number], {})
    assert capsys.readouterr().out.strip()


def test_each_released_flag_is_still_there():
    commands = typer.main.get_command(app).commands
    (listed,) = examples.blocks("flags", [examples.RELEASED])
    for name, *flags in map(str.split, listed.splitlines()):
        spellings = {
            s for flag in commands[name].params for s in (*flag.opts, *flag.secondary_opts)
        }
        assert set(flags) - spellings == set(), name


def test_the_package_says_that_it_is_typed():
    assert Path(defaults.__file__).with_name("py.typed").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings
        ]
