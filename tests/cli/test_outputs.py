"""Finished text is never corrupted, mixed or discarded, and no input is passed over in silence."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import xxhash

from support.commands import COMMAND, heed_interrupts, names, transcribe, wakeful
from support.media import clip_path, write_audio
from support.speech import errors, join
from wakeful import Segment, StorageError, Transcript, WakefulWarning
from wakeful.cli.console import ProgressBar
from wakeful.cli.destination import Destination
from wakeful.cli.inputs import find_inputs
from wakeful.files import atomic_write
from wakeful.speech.output.writers import SubtitleStyle

BAR = ProgressBar(wanted=False)
TINY = "--model", "tiny", "--language", "en"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["attributes", "no attributes"])
def either_file_system(request, monkeypatch):
    def unsupported(*_):
        raise OSError(95, "Operation not supported")

    if request.param == "no attributes":
        monkeypatch.setattr(os, "setxattr", unsupported, raising=False)


def out(*formats):
    return Destination(Path("out"), formats or ("txt",), SubtitleStyle(), None)


def recording(path, content=None):
    if content is not None:
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(content)
    return find_inputs([path], pytest.fail)[0]


def events(*script):
    """Each text is a segment of a second, and each function is called when its turn comes."""
    segments = []
    for step in script:
        if callable(step):
            step()
        else:
            segments.append(Segment(len(segments), len(segments) + 1, step))
            yield segments[-1]
    yield Transcript(tuple(segments), "en", len(segments), 1, ["cpu"])


def run(item, *script, formats=()):
    with suppress(KeyboardInterrupt):
        out(*formats).receive(item, events(*script), BAR)


def interrupt():
    raise KeyboardInterrupt


def texts():
    return {name: Path("out", name).read_text() for name in names("out")}


@pytest.mark.usefixtures("either_file_system")
class TestOtherRuns:
    def test_one_that_starts_later_and_is_stopped_does_no_harm(self):
        item = recording("a.wav", "sound")
        run(item, "one", "two", lambda: run(recording("a.wav"), "one", interrupt), "three")
        assert texts() == {"a.txt": "one\ntwo\nthree\n"}

    def test_one_that_finishes_first_does_no_harm(self, capsys):
        run(recording("a.wav", "sound"), "one", lambda: run(recording("a.wav"), "all"), interrupt)
        assert texts() == {"a.txt": "all\n", "a.txt.partial": "one\n"}
        assert "0:01.0 is kept in out/a.txt.partial" in capsys.readouterr().err

    def test_two_recordings_of_one_name_keep_their_own_texts(self):
        monday, tuesday = recording("mon/a.wav", "mon"), recording("tue/a.wav", "tue")
        with pytest.warns(WakefulWarning, match=r"another recording, and is kept as out/a.~1~.txt"):
            run(monday, "m1", lambda: run(tuesday, "t1", "t2"), "m2")
        assert texts() == {"a.txt": "m1\nm2\n", "a.~1~.txt": "t1\nt2\n"}
        assert out().unfinished([monday, tuesday]) == []

    @pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
    def test_many_at_once_lose_nothing(self):
        items = [recording(f"{n}/a.wav", str(n)) for n in range(40)]
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda item: run(item, item.source, "end"), items))
        assert sorted(texts().values()) == sorted(f"{item.source}\nend\n" for item in items)
        assert out().unfinished(items) == []

    def test_one_that_starts_as_another_is_renamed_leaves_its_record_alone(self, monkeypatch):
        monday, tuesday = recording("mon/a.wav", "mon"), recording("tue/a.wav", "tue")
        rename, threads = Path.replace, ThreadPoolExecutor(1)

        def rename_and_let_another_start(path, target):
            monkeypatch.setattr(Path, "replace", rename)
            rename(path, target)
            wait([threads.submit(run, tuesday, "t1", interrupt)], timeout=0.3)

        monkeypatch.setattr(Path, "replace", rename_and_let_another_start)
        with threads:
            run(monday, "m1")
        assert texts() == {"a.txt": "m1\n", "a.txt.partial": "t1\n"}
        assert out().unfinished([monday]) == []

    def test_what_an_interrupted_pipe_gave_outlives_the_next(self):
        run(recording("-"), "first", interrupt)
        run(recording("-"), "second")
        assert texts() == {"stdin.txt.partial": "first\n", "stdin.txt": "second\n"}
        assert out().unfinished([recording("-")])


@pytest.mark.usefixtures("either_file_system")
class TestSkipping:
    def test_only_the_same_content_is_skipped(self):
        run(recording("mon/a.wav", "mon"), "text")
        assert out().unfinished([recording("mon/a.wav"), recording("moved/a.wav", "mon")]) == []
        assert out("txt", "srt").unfinished([recording("mon/a.wav")])
        assert out().unfinished([recording("tue/a.wav", "tue")])
        assert out().unfinished([recording("mon/a.wav", "more")])

    def test_the_same_recording_replaces_its_transcript(self):
        for text in ("worse", "better"):
            run(recording("a.wav", "sound"), text)
        assert texts() == {"a.txt": "better\n"}

    @pytest.mark.parametrize("text", ["", "by another program"])
    def test_a_file_with_no_record_is_not_done_and_is_never_lost(self, text, recwarn):
        item = recording("a.wav", "sound")
        Path("out").mkdir()
        Path("out/a.txt").write_text(text)
        assert out().unfinished([item]) == [item]
        run(item, "new")
        assert texts() == {"a.txt": "new\n"} | ({"a.~1~.txt": text} if text else {})
        assert ["no record" in str(warning.message) for warning in recwarn] == [True] * bool(text)

    def test_a_file_that_has_been_emptied_is_not_done_but_an_empty_transcript_is(self):
        run(speech := recording("a.wav", "sound"), "text")
        run(silence := recording("b.wav", "silence"))
        Path("out/a.txt").write_text("")
        assert out().unfinished([speech, silence]) == [speech]

    def test_a_corrected_partial_file_outlives_the_whole_transcript(self):
        run(item := recording("a.wav", "sound"), "one", interrupt)
        Path("out/a.txt.partial").write_text("One!\n")
        run(item, "one", "two")
        assert texts() == {"a.txt": "one\ntwo\n", "a.txt.partial": "One!\n"}

    @pytest.mark.parametrize("has_been_copied", [False, True])
    def test_a_transcript_with_a_record_of_format_1_is_done_and_never_lost(self, has_been_copied):
        item, stat = recording("a.wav", "sound"), Path("a.wav").stat()
        stamp = f"{stat.st_dev}:{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        note = f"{xxhash.xxh3_128_hexdigest(b'sound')} {'1:2:3:4:5' if has_been_copied else stamp}"
        Path("out/.wakeful-sources").mkdir(parents=True)
        Path("out/a.txt").write_text("perhaps corrected")
        try:
            os.setxattr("out/a.txt", "user.wakeful.source", note.encode())
        except (OSError, AttributeError):
            Path("out/.wakeful-sources/a.txt").write_text(note)
        assert out().unfinished([item]) == [] and out().unfinished([recording("x/a.wav", "other")])
        with pytest.warns(WakefulWarning, match="kept as"):
            run(item, "new")
        assert texts() == {"a.txt": "new\n", "a.~1~.txt": "perhaps corrected"}

    @pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
    @pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
    @pytest.mark.parametrize("is_edited", [False, True])
    def test_the_mode_is_kept_and_nobody_else_can_read_it_meanwhile(self, mode, is_edited):
        run(item := recording("a.wav", "sound"), "old")
        Path("out/a.txt").write_text("edited" if is_edited else "old\n")
        Path("out/a.txt").chmod(mode)
        modes = []
        run(item, "new", lambda: modes.append(Path("out/a.txt.partial").stat().st_mode & 0o777))
        assert (modes, Path("out/a.txt").stat().st_mode & 0o777) == ([0o600], mode)
        assert out().unfinished([item]) == []


class TestTheCommand:
    @pytest.fixture(autouse=True)
    def talk(self, tiny):
        write_audio("a.flac", join("thanks", 1.0, "command"))

    def test_corrected_subtitles_are_kept(self):
        transcribe("a.flac", "-o", "out", "-f", "srt")
        written = texts()["a.srt"]
        Path("out/a.srt").write_text(corrected := written.replace("Thank you", "Thanks"))
        assert transcribe("a.flac", "-o", "out", "-f", "all", "--skip-existing").exit_code == 0
        assert names("out") == ["a.json", "a.srt", "a.tsv", "a.txt", "a.vtt"]
        assert texts()["a.srt"] == corrected != written
        said = transcribe("a.flac", "-o", "out", "-f", "srt").stderr
        assert "out/a.srt has been edited, and is kept as out/a.~1~.srt" in said
        assert (texts()["a.srt"], texts()["a.~1~.srt"]) == (written, corrected)

    def test_a_trial_clip_neither_counts_as_the_whole_nor_replaces_it(self):
        for _ in range(2):
            transcribe("a.flac", "-o", "out", "--clip-timestamps", "0,1.5")
            transcribe("a.flac", "-o", "out", "--skip-existing")
            assert errors(texts()["a.txt"], "thanks", "command") == 0
            assert names("out") == ["a.txt", "a.~1~.txt"]

    @pytest.mark.parametrize(
        "same", [["--model", "openai/whisper-tiny"], ["--clip-timestamps", "0"], ["--threads", 1]]
    )
    def test_another_spelling_is_the_same_job(self, same):
        transcribe("a.flac", "-o", "out")
        assert "skipping" in transcribe("a.flac", "-o", "out", "--skip-existing", *same).stderr

    @pytest.mark.whole
    def test_a_daemon_s_model_is_part_of_the_job(self, daemon):
        asked = "transcribe", "a.flac", "-o", "out", "--skip-existing"
        assert wakeful(*asked, "--server", daemon.url).exit_code == 0
        assert "skipping" in wakeful(*asked, "--model", "tiny").stderr
        assert "skipping" not in wakeful(*asked, "--model", "base").stderr

    def test_a_file_is_named_by_its_suffix(self):
        assert transcribe("a.flac", "-o", "out/Film.en.SRT").exit_code == 0
        assert "-->" in texts()["Film.en.SRT"] and len(texts()) == 1
        assert "skipping" in transcribe("a.flac", "-o", "out/Film.en.SRT", "--skip-existing").stderr
        assert transcribe("a.flac", "-o", "new.srt/").exit_code == 0
        assert transcribe("a.flac", "-o", "new.srt", "-f", "vtt").exit_code == 0
        assert names("new.srt") == ["a.txt", "a.vtt"]

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["-o", "b.srt", "-f", "vtt"], "disagrees"),
            (["-o", "b.srt", clip_path("thanks")], "cannot hold 2"),
            (["-o", "b.docx"], "cannot write .docx"),
        ],
    )
    def test_a_file_that_cannot_be_as_asked_is_refused(self, arguments, message):
        result = transcribe("a.flac", *arguments)
        assert (result.exit_code, message in result.stderr, names(".")) == (2, True, ["a.flac"])


def test_a_file_that_is_replaced_keeps_its_mode_and_its_links():
    Path("a.wav").touch(0o600)
    Path("link.wav").symlink_to("a.wav")
    with atomic_write(Path("link.wav")) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert (Path("a.wav").read_text(), Path("a.wav").stat().st_mode & 0o777) == ("new", 0o600)
    assert Path("link.wav").is_symlink()


def test_the_command_does_tuesday_after_monday(tiny):
    for day, clip in (("mon", "thanks"), ("tue", "command")):
        Path(day).mkdir()
        shutil.copy(clip_path(clip), f"{day}/call.flac")
        assert transcribe(day, "-o", "out", "--skip-existing").exit_code == 0
    assert errors(texts()["call.txt"], "command") == errors(texts()["call.~1~.txt"], "thanks") == 0
    assert "skipping 1 of 1" in transcribe("mon", "-o", "out", "--skip-existing").stderr


@contextmanager
def room_for(size):
    """Yields a function that makes room again."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def free():
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield free
    finally:
        free()


class TestFailingDisks:
    @pytest.mark.parametrize(("room", "kept"), [(0, {}), (6, {"a.txt.partial": "one\n"})])
    def test_a_full_one_gets_a_true_message_and_the_text_is_printed(self, capsys, room, kept):
        item = recording("a.wav", "sound")
        with pytest.raises(StorageError, match=r"cannot write out/a\.txt"), room_for(room):
            run(item, "one", "two", "three")
        printed, said = capsys.readouterr()
        assert (texts(), printed) == (kept, "one\ntwo\nthree\n")
        assert said.count("is kept") == said.count("0:01.0 is kept") == len(kept)

    def test_room_that_is_made_meanwhile_is_used(self):
        item = recording("a.wav", "sound")
        with room_for(6) as free:
            run(item, "one", "two", free, "three")
        assert texts() == {"a.txt": "one\ntwo\nthree\n"}

    def test_a_format_that_fits_is_written_though_another_does_not(self, capsys):
        item = recording("a.wav", "sound")
        with pytest.raises(StorageError, match=r"a\.json"), room_for(150):
            run(item, "one", formats=("json", "txt"))
        assert (texts(), *capsys.readouterr()) == ({"a.txt": "one\n"}, "", "")

    @pytest.mark.parametrize("rest", [[], ["two"]])
    def test_a_folder_that_vanishes_is_made_again(self, rest):
        run(recording("a.wav", "sound"), "one", lambda: shutil.rmtree("out"), *rest)
        assert texts()["a.txt"].split() == ["one", *rest]

    def test_if_it_cannot_be_the_text_is_printed(self, capsys):
        with pytest.raises(StorageError):
            run(recording("a.wav", "x"), "one", lambda: shutil.rmtree("out"), Path("out").touch)
        printed, said = capsys.readouterr()
        assert printed == "one\n" and "is kept" not in said


@pytest.mark.usefixtures("either_file_system")
@pytest.mark.parametrize("stem", ["a" * 246, "é" * 125, "a" * 252])
def test_long_names(stem):
    item = recording(f"{stem}.au", "sound")
    run(item, "one", formats=("txt", "json"))
    assert len(texts()) == 2 and (len(stem) > 251 or texts()[f"{stem}.txt"] == "one\n")
    assert out("txt", "json").unfinished([item]) == []


def test_everything_in_a_folder_is_taken_or_named(capsys):
    for folder in ("in/real", "in/.cache", "elsewhere"):
        Path(folder).mkdir(parents=True)
    for name in ("in/real/a.flac", "elsewhere/b.flac", "in/c.3ga", "in/d.rec", "in/e", "in/.f.wav"):
        shutil.copy(clip_path("thanks"), name)
    links = {"alias": "real", "linked": "../elsewhere", "real/loop": "..", "zero.wav": "/dev/zero"}
    for name, target in (links | {"dangling": "nowhere"}).items():
        Path("in", name).symlink_to(target)
    os.mkfifo("in/fifo.wav")
    Path("in/notes.doc").write_text("Dear diary,\n" * 999)
    found = [item.output.as_posix() for item in find_inputs(["in"], pytest.fail)]
    assert found == ["c", "d", "e", "real/a", "linked/b"]
    said = capsys.readouterr().err
    passed = "alias real/loop zero.wav dangling fifo.wav notes.doc .cache .f.wav"
    assert [name for name in passed.split() if f"in/{name}" not in said] == []


@pytest.mark.whole
@pytest.mark.parametrize("how", ["printed", "to a folder", "named pipe", "daemon"])
def test_ctrl_c_on_a_pipe_keeps_what_was_heard(tiny, request, how):
    data = bytearray(write_audio("a.wav", join("sentence-00", "command")).read_bytes())
    at = data.find(b"data")
    data[4:8] = data[at + 4 : at + 8] = (1 << 31).to_bytes(4, "little")  # as arecord has them
    arguments = ["/dev/stdin" if how == "named pipe" else "-", *TINY]
    arguments += ["-o", "out", "-f", "json"] if how == "to a folder" else []
    arguments += ["--server", request.getfixturevalue("daemon").url] if how == "daemon" else []
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*COMMAND, "transcribe", *arguments]
    with subprocess.Popen(command, preexec_fn=heed_interrupts, **pipes) as process:
        process.stdin.write(data)  # more than a pipe holds, so this waits for it to be read
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        text = process.stdout.read().decode()
    if how == "to a folder":
        text = json.loads(texts()["stdin.json.partial"])["text"]
    assert errors(text, "sentence-00", "command") == 0


@pytest.mark.whole
def test_ctrl_c_ends_the_wait_for_a_pipe_that_gives_nothing(tiny):
    os.mkfifo("fifo")
    command = [*COMMAND, "transcribe", "fifo", *TINY]
    with subprocess.Popen(command, preexec_fn=heed_interrupts) as process, Path("fifo").open("wb"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.mark.whole
@pytest.mark.parametrize("module", ["typer", "datetime", "numpy", "wakeful.cli.interrupts"])
def test_ctrl_c_during_an_import_gives_one_line(module):
    code = f"""import signal, sys
def interrupt(event, given):
    if event == "import" and given[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
from wakeful.cli import main
main()"""
    command = [sys.executable, "-c", code, "transcribe", clip_path("thanks"), *TINY]
    done = subprocess.run(command, preexec_fn=heed_interrupts, capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"interrupted\n")


@pytest.mark.whole
@pytest.mark.parametrize(
    ("redirection", "status", "printed", "said"),
    [
        (">&-", 1, "", "error: cannot write to standard output: it is closed\n"),
        ("-o out >&- <&-", 0, "", ""),
        ("--verbose 2>&-", 0, "Thank you.\n", ""),
        ("--verbose 2>/dev/full", 0, "Thank you.\n", ""),
    ],
)
def test_closed_standard_streams(tiny, redirection, status, printed, said):
    command = [*COMMAND, "transcribe", clip_path("thanks"), *TINY]
    shell = ["sh", "-c", f'"$@" {redirection}', "sh", *command]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, printed, said)
    assert "-o" not in redirection or texts() == {"thanks.txt": "Thank you.\n"}
