import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pysubs2
import pytest
from typer.testing import CliRunner

from support.commands import COMMAND, heed_interrupts, names, transcribe, wakeful
from support.media import clip_path, write_audio, write_tracks
from support.speech import errors, join
from wakeful.bench.energy import EnergyMeter
from wakeful.cli.app import app
from wakeful.cli.compatibility import translate_arguments
from wakeful.cli.inputs import find_inputs


@pytest.fixture(autouse=True)
def packed(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_transcript_alone_goes_to_standard_output():
    result = transcribe(clip_path("thanks"))
    assert (result.exit_code, result.stdout, result.stderr) == (0, "Thank you.\n", "")


def test_standard_input():
    command = [*COMMAND, "transcribe", "-", "--model", "tiny"]
    done = subprocess.run(command, input=clip_path("thanks").read_bytes(), capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"Thank you.\n", b"")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--help"], "transcribe"),
        (["transcribe", str(clip_path("thanks")), "--server", "absent.sock"], "no answer"),
        (["chat", "Hi", "--server", "absent.sock"], "no answer"),
    ],
)
def test_help_and_clients_load_no_heavy_module(arguments, said):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert said in done.stdout + done.stderr
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "av", "pydantic", "huggingface_hub", "wakeful._native"}
    assert "--server" in arguments or "rich.console" not in loaded


def test_clearing_the_cache_leaves_what_is_not_a_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    made = [tmp_path / name for name in ("packed/a.bin", "calibration/a.json", "vitisai/key/a")]
    for path in (*made, other := tmp_path / "wakeful-8765.sock"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1_000_000))
    result = CliRunner().invoke(app, ["models", "--clear-cache"])
    assert result.output == "cleared the cache: 3 MB\n"
    assert other.exists() and not any(path.exists() for path in made)


def test_a_script_for_openai_whisper_works():
    result = transcribe(
        clip_path("sample"),
        *"""--output_dir out --output_format all --language English --task transcribe --fp16 False
        --word_timestamps True --highlight_words=False --max_line_width 30 --max_line_count 2
        --max_words_per_line None --beam_size 2 --best_of None --patience 1 --length_penalty 0.6
        --temperature 0 --temperature_increment_on_fallback None --logprob_threshold -1.0
        --compression_ratio_threshold None --no_speech_threshold 0.6 --suppress_tokens -1
        --initial_prompt --fp16 --carry_initial_prompt True --condition_on_previous_text False
        --clip_timestamps 0 --hallucination_silence_threshold 2 --threads 0 --device cpu
        --prepend_punctuations -( --append_punctuations ., --verbose True""".split(),  # noqa: SIM905
    )
    assert (result.exit_code, result.stdout[:6]) == (0, "[0:00.")
    assert names("out") == [f"sample.{suffix}" for suffix in ("json", "srt", "tsv", "txt", "vtt")]
    document = json.loads(Path("out/sample.json").read_text())
    assert (document["language"], document["devices"]) == ("en", ["cpu"])
    assert errors(document["text"], "sample") == 0
    for suffix in ("srt", "vtt"):
        cues = [cue.plaintext for cue in pysubs2.load(f"out/sample.{suffix}")]
        assert errors(" ".join(cues), "sample") == 0
        assert max(len(line) for cue in cues for line in cue.splitlines()) <= 30


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.wav"], "missing.wav"),
        (["empty.wav"], "empty"),
        (["notes.wav"], "notes.wav"),
        (["mute.mp4"], "no sound"),
        (["folder"], "no audio or video files"),
        (["empty.wav", "--model", "huge"], "unknown model"),
        (["empty.wav", "--language", "Klingon"], "unknown language"),
        (["empty.wav", "--device", "tpu"], "'tpu' is not available"),
        (["empty.wav", "-f", "doc"], "unknown output format"),
        (["empty.wav", "-f", "all"], "needs an --output-dir"),
        (["empty.wav", "--max-line-width", "9"], "srt, vtt or all"),
        (["empty.wav", "-o", "notes.wav"], "cannot make the folder"),
        (["empty.wav", "--vocabulary", "none.txt"], "cannot read the vocabulary"),
        (["bad\x1b[2J\nname.wav"], r"bad\x1b[2J\nname"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    Path("empty.wav").touch()
    Path("notes.wav").write_text("These are not samples.\n" * 50)
    Path("folder").mkdir()
    write_tracks("mute.mp4", [], video=(0, 1))
    result = transcribe(*arguments)
    assert result.exit_code in (1, 2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cause in result.stderr


def test_a_folder_with_a_bad_file_and_then_a_resumed_run():
    Path("in/deep").mkdir(parents=True)
    shutil.copy(clip_path("thanks"), "in/a.flac")
    shutil.copy(clip_path("command"), "in/deep/a.flac")
    write_audio("in/a.wav", join("sentence-03"))
    Path("in/broken.mp3").touch()
    Path("in/notes.txt").touch()
    Path("in/._a.wav").touch()
    first = transcribe("in", "-o", "out")
    assert (first.exit_code, first.stderr.count("error")) == (1, 1)
    assert names("out") == ["a.flac.txt", "a.wav.txt", "deep/a.txt"]
    assert errors(Path("out/deep/a.txt").read_text(), "command") == 0

    Path("in/broken.mp3").unlink()
    Path("out/a.flac.txt").unlink()
    Path("out/a.wav.txt").write_text("kept")
    assert transcribe("in", "-o", "out", "--skip-existing").exit_code == 0
    assert [Path(f"out/a.{s}.txt").read_text() for s in ("flac", "wav")] == ["Thank you.\n", "kept"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["x/a.wav", "b.v2.mp3", "./x/a.wav"], ["a", "b.v2"]),
        (["x/a.wav", "y/a.wav", "y/a.mp3"], ["x/a.wav", "y/a.wav", "a.mp3"]),
        (["a.wav", "a.mp3", "a.wav.ogg"], None),
        (["a.wav", "A.wav", "-", "stdin.wav"], None),
    ],
)
def test_outputs_never_share_a_name(arguments, expected):
    outputs = [item.output for item in find_inputs(arguments, print)]
    assert len({str(output).lower() for output in outputs}) == len(expected or arguments)
    assert not any(output.is_absolute() or ".." in output.parts for output in outputs)
    assert expected is None or [output.as_posix() for output in outputs] == expected


def test_an_output_that_cannot_be_written_stops_nothing_else():
    Path("out/thanks.txt").mkdir(parents=True)
    result = transcribe(clip_path("thanks"), clip_path("command"), "-o", "out")
    assert result.exit_code == 1
    assert Path("out/thanks.txt.partial").read_text() == "Thank you.\n"
    assert errors(Path("out/command.txt").read_text(), "command") == 0


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_finished_segments(number):
    data = write_audio("a.wav", join("command", 90)).read_bytes()
    command = [*COMMAND, "transcribe", "-", "--model", "tiny", "-o", "out", "-f", "all"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}

    with subprocess.Popen(command, preexec_fn=heed_interrupts, **pipes) as process:
        process.stdin.write(data[: len(data) // 2])
        process.stdin.flush()
        partial = Path("out/stdin.json.partial")
        while not partial.exists():
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    assert all(name.endswith(".partial") for name in names("out"))
    assert errors(json.loads(partial.read_text())["text"], "command") == 0


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("--device cuda", "gpu"),
        ("--device cuda:1", "torch:cuda:1"),
        ("--device=cuda:2", "torch:cuda:2"),
    ],
)
def test_a_numbered_gpu_keeps_its_number(given, meant):
    assert translate_arguments(["transcribe", *given.split()]) == ["transcribe", "--device", meant]


def test_bench_accounts_for_its_time():
    result = wakeful("bench", clip_path("sample"), "--model", "tiny", "--json")
    report = json.loads(result.stdout)
    media, voice, *stages = report["stages"]
    assert [media["name"], voice["name"]] == ["media decoding", "voice activity"]
    assert [stages[-1]["name"], len(stages)] == ["Python", 8]
    assert voice["seconds"] > 0 and voice["limit_seconds"] > 0
    assert sum(stage["seconds"] for stage in stages) == pytest.approx(report["seconds"])
    assert all(stage["seconds"] > 0 and stage["limit_seconds"] > 0 for stage in stages[:-1])
    assert np.all(np.array(list(report["rates"].values())) > 0)


def test_energy_is_read_from_package_counters_or_not_at_all():
    assert EnergyMeter(Path("none")).joules() is None
    for zone, name in (("intel-rapl:0", "package-0"), ("intel-rapl:0:0", "core")):
        Path(zone).mkdir()
        for file, text in (
            ("name", name),
            ("energy_uj", 9_000_000),
            ("max_energy_range_uj", 10**7),
        ):
            Path(zone, file).write_text(f"{text}\n")
    meter = EnergyMeter(Path())
    for zone in ("intel-rapl:0", "intel-rapl:0:0"):
        Path(zone, "energy_uj").write_text("1500000\n")
    assert meter.joules() == 2.5
