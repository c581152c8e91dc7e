"""Random sequences of commands and of a user's own changes, on one output folder.

The command runs whole, but for its model, whose text says what it was asked to transcribe.
"""

import os
import random
from itertools import count
from pathlib import Path

import pytest
import typer

from support.commands import names, wakeful
from wakeful import Segment, Transcript
from wakeful.speech.output.writers import FORMATS_OF_ALL

RECORDINGS = ["mon/a.wav", "tue/a.wav", "mon/b.wav"]
SETTINGS = {
    "--track": [None, None, "1"],
    "--clip-timestamps": [None, None, "0,8", "8,16"],
    "--task": [None, None, None, "translate"],
    "--model": [None, None, "tiny"],
}


class ScriptedModel:
    def __init__(self):
        self.model, self.stops_after = None, None

    def open(self, name, *_):
        self.model = name
        return self

    def events(self, sources, options):
        for source in sources:
            clip = ",".join(f"{seconds:g}" for seconds in options.clip_timestamps)
            settings = options.track, clip or None, options.task, self.model
            segments = []
            for second, text in enumerate(lines_of(source, *settings)):
                if second == self.stops_after:
                    raise KeyboardInterrupt
                segments.append(Segment(second, second + 1, text))
                yield segments[-1]
            yield Transcript(tuple(segments), "en", 3, 1, ["cpu"])


def lines_of(source, track, clip, task, model):
    job = f"{Path(source).read_text()} {track} {clip} {task or 'transcribe'} {model}"
    return [f"{place} of {job}." for place in ("Start", "Middle", "End")]


@pytest.fixture(params=["attributes", "no attributes"])
def model(request, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(95, "Operation not supported")

    def exit_interrupted():
        raise typer.Exit(130)

    if request.param == "no attributes":
        monkeypatch.setattr(os, "setxattr", unsupported, raising=False)
    monkeypatch.chdir(tmp_path)
    for path in map(Path, RECORDINGS):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{path.parent}{path.stem}")
    scripted = ScriptedModel()
    monkeypatch.setattr("wakeful.cli.opening.ModelOpener.speech", scripted.open)
    monkeypatch.setattr("wakeful.cli.console.exit_interrupted", exit_interrupted)
    return scripted


class User:
    def __init__(self, model, seed):
        self.model, self.random, self.folder = model, random.Random(seed), Path(f"out{seed}")
        self.written, self.numbers, self.commands = [], count(), []
        self.skips = 0

    def files(self):
        return [self.folder / name for name in names(self.folder)]

    def transcribe(self):
        choose = self.random.choice
        if not self.commands or self.random.random() < 0.5:
            settings = {flag: choose(values) for flag, values in SETTINGS.items()}
            self.commands.append((choose(RECORDINGS), settings))
        source, settings = choose(self.commands)
        format, skip = choose(["txt", "txt", "srt", "all"]), choose([[], ["--skip-existing"]])
        flags = [part for flag, value in settings.items() if value for part in (flag, value)]
        self.model.stops_after = choose([None, None, None, None, 0, 1, 2])
        result = wakeful("transcribe", source, "-o", self.folder, "-f", format, *flags, *skip)
        self.skips += "skipping" in result.stderr
        assert result.exit_code in (0, 130), result.stderr
        if result.exit_code == 0:  # whether it was skipped or not, all of it is there
            lines = lines_of(source, *settings.values())
            for suffix in FORMATS_OF_ALL if format == "all" else [format]:
                own = self.folder.glob(f"{Path(source).stem}*.{suffix}")
                assert any(all(line in path.read_text() for line in lines) for path in own)

    def edit(self):
        path, words = self.random.choice(self.files()), f"[correction {next(self.numbers)}]"
        text = self.random.choice([f"{words}{path.read_text()}", f"{path.read_text()}{words}"])
        self.written.append(words)
        if self.random.random() < 0.5:
            path.write_text(text)
        else:  # as editors that save to a new file do
            Path("saved").write_text(text)
            Path("saved").replace(path)

    def rename(self):
        """Two files change places, or one takes a free name. A partial one may pass as whole."""
        path = self.random.choice(self.files())
        others = ["a.txt", "a.srt", "b.txt", "a.~1~.txt", "a.txt.partial", "notes.txt"]
        target = self.folder / self.random.choice([path.name.removesuffix(".partial"), *others])
        path.rename("moving")
        if target.exists():
            target.rename(path)
        Path("moving").rename(target)

    def check(self):
        everything = "".join(path.read_text() for path in self.files())
        assert [words for words in self.written if words not in everything] == []


def test_no_correction_is_lost_and_no_recording_is_skipped_that_is_not_whole(model):
    skips = 0
    for seed in range(12):
        user = User(model, seed)
        for _ in range(30):
            actions = [user.transcribe] * 3 + [user.edit, user.rename] * bool(user.files())
            user.random.choice(actions)()
            user.check()
        skips += user.skips
    assert skips >= 10
