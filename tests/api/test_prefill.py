"""Prompts on an accelerator, with a mock one: shadows, calibration, order, failure and tracing."""

import json
import random
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from support.commands import wakeful
from support.language_checkpoints import (
    PREFILL_ERROR,
    random_tokens,
    write_model,
    write_untokenized,
)
from support.media import clip_path
from support.op_table import relative_error
from wakeful import DeviceError, LanguageModel, OptionError, Transcriber, WakefulWarning
from wakeful.api.loader import Loader
from wakeful.backends import devices, self_test
from wakeful.backends.cpu import rates
from wakeful.backends.reference import ReferenceBackend
from wakeful.loading import Placement
from wakeful.models.language.decoder import CHUNK
from wakeful.runtime import scheduler
from wakeful.weights import calibration
from wakeful.weights.checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:.*calibrated on random tokens")


class Mock(ReferenceBackend):
    """Stands in for `qnn`. `after_run` is given each segment's name and outputs."""

    name, timeout_seconds, is_simulator = "qnn", 60, False
    decoder = exact = None

    def __init__(self):
        self.compiled, self.after_run, self.seconds = [], lambda *_: None, 0.0

    def declines(self, node):
        return None if "Linear" in type(node.op).__name__ else "no product"

    def estimate(self, segment):
        return self.seconds

    def compile(self, segment, weights):
        self.compiled.append(segment.name)
        program = super().compile(segment, weights)

        def run(*arguments):
            outputs = program.run(*arguments)
            self.after_run(segment.name, outputs)
            return outputs

        return SimpleNamespace(run=run)


@pytest.fixture
def npu(monkeypatch):
    # These models are so narrow that their matmuls must be slowed to have a real model's share.
    real = rates.thread_rates("avx2")
    slowed = {kind: rate / 16 if "matmul" in kind else rate for kind, rate in real.items()}
    monkeypatch.setattr(rates, "thread_rates", lambda _: slowed)
    mock = Mock()
    monkeypatch.setattr(devices, "open_accelerator", lambda *_: mock)
    monkeypatch.setattr(self_test, "measure_slowness", lambda _: 1)
    monkeypatch.setattr(
        devices, "ACCELERATORS", {"qnn": devices.Accelerator("", None, lambda: True)}
    )
    return mock


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    writers = {"qwen2": write_model, "lfm2": write_untokenized}
    return {name: write(tmp_path_factory.mktemp(name), name) for name, write in writers.items()}


@pytest.mark.parametrize("family", ["qwen2", "lfm2"])
def test_any_order_and_any_cut_give_the_same_bits(family, folders, npu, monkeypatch):
    mind, tokens = LanguageModel(folders[family], "qnn"), random_tokens(2 * CHUNK + 70)
    compiled, expected = len(npu.compiled), mind.logits(tokens)
    exact = LanguageModel(folders[family], "cpu", "f32").logits(tokens)
    assert relative_error(expected, exact) < PREFILL_ERROR
    rng, schedule = random.Random(0), scheduler.Schedule

    def shuffled(tasks):
        """With durations of either sign, any ready task may have the longest chain behind it."""
        return schedule([replace(task, seconds=rng.uniform(-1, 1)) for task in tasks])

    monkeypatch.setattr(scheduler, "Schedule", shuffled)
    npu.after_run = lambda *_: time.sleep(rng.random() / 500)
    for rows in (CHUNK * 8, CHUNK * 8, CHUNK, 100):
        monkeypatch.setattr("wakeful.text.engine.TextEngine.rows_per_step", rows)
        np.testing.assert_array_equal(mind.logits(tokens), expected)
    np.testing.assert_array_equal(mind.logits(tokens[:3]), expected[:3])
    assert len(npu.compiled) == compiled


def test_the_cpu_decodes_from_what_the_npu_read(folders, npu):
    mind, prompt, runs = LanguageModel(folders["lfm2"], "qnn"), random_tokens(300), []
    npu.after_run = lambda name, _: runs.append(name)
    reply = mind.generate(prompt, 9, ignore_eos=True)
    tokens = list(reply)
    assert (len(runs), reply.devices) == (2 * len(npu.compiled), ["cpu", "qnn"])
    logits = LanguageModel(folders["lfm2"], "cpu", "f32").logits(prompt + tokens)[299:-1]
    assert (
        logits.max(axis=1) - logits[np.arange(9), tokens]
    ).max() < 0.5 * logits.std()  # chance gives 3


def test_auto_takes_the_npu_only_where_it_pays(folders, npu):
    def devices_for(length):
        list(reply := LanguageModel(folders["qwen2"]).generate(random_tokens(length), 1))
        return reply.devices

    npu.seconds = 1e-6
    assert (devices_for(CHUNK), devices_for(2)) == (["cpu", "qnn"], ["cpu"])
    npu.seconds = 1
    assert devices_for(CHUNK) == ["cpu"]
    npu.seconds, npu.is_simulator = 0, True
    assert devices_for(CHUNK) == ["cpu"]


def test_auto_leaves_a_device_that_fails_its_self_test(folders, npu):
    npu.after_run = lambda _, outputs: outputs.update(y=1.2 * outputs["y"])
    with pytest.warns(WakefulWarning, match="qnn is not used: it failed its self-test"):
        assert Loader().chat(folders["qwen2"]).engine.prefill is None
    assert [found["status"] for found in json.loads(wakeful("devices", "--json").stdout)] == [
        "ready",
        "failed",
    ]


def test_a_device_without_the_integer_product_still_runs_speech(npu):
    npu.after_run = lambda name, outputs: "integers" in name and outputs.update(y=2 * outputs["y"])
    assert devices.find_accelerator(lambda _: True, None, for_text=False) is npu
    with pytest.warns(WakefulWarning, match="qnn is not used"):
        assert devices.find_accelerator(lambda _: True, None, for_text=True) is None
    found = json.loads(wakeful("devices", "--json").stdout)[1]
    assert found["status"] == "ready" and "speech only" in found["detail"]


@pytest.mark.parametrize("fault", ["compiling", "running", "hanging"])
def test_a_failure_is_an_error_or_under_auto_a_reported_move(fault, folders, npu):
    tokens, released = random_tokens(600), threading.Event()
    expected = LanguageModel(folders["lfm2"], "cpu", "f32").logits(tokens)
    LanguageModel(folders["lfm2"], "qnn")
    victim, compile = npu.compiled[5], npu.compile

    def fail(name, *_):
        if name == victim:
            if fault == "hanging":
                released.wait()
            raise DeviceError("error 1002")

    if fault == "compiling":
        npu.compile = lambda segment, weights: fail(segment.name) or compile(segment, weights)
    npu.after_run, npu.timeout_seconds = fail, 0.5
    cause = "no answer in 0.5 s" if fault == "hanging" else "error 1002"
    with pytest.raises(DeviceError, match=f"qnn .* {victim}: .*{cause}; .*--device cpu"):
        LanguageModel(folders["lfm2"], "qnn").logits(tokens)
    with pytest.warns(WakefulWarning, match=f"{cause}; its work moves to cpu"):
        mind = LanguageModel(folders["lfm2"])
        found = mind.logits(tokens)
    released.set()
    assert relative_error(found, expected) < PREFILL_ERROR
    list(reply := mind.generate(random_tokens(300, 1), 1))
    assert reply.devices == ["cpu"]


def test_a_result_names_a_device_only_if_it_did_the_work(npu):
    transcriber, expected = (
        Transcriber("tiny"),
        Transcriber("tiny", "cpu").transcribe(clip_path("thanks")),
    )
    assert transcriber.transcribe(clip_path("thanks")).devices == ["cpu", "qnn"]
    npu.after_run = lambda *_: 1 / 0
    with pytest.warns(WakefulWarning, match="moves to cpu"):
        result = transcriber.transcribe(clip_path("thanks"))
    assert (result.text, result.devices) == (expected.text, ["cpu"])


def test_calibration_is_stored_and_made_again_when_damaged(tmp_path, npu):
    folder = write_model(tmp_path / "model")
    path = calibration.path_of(Checkpoint(folder))
    expected = LanguageModel(folder, "qnn").logits([1, 2])
    whole = path.read_text()
    for damaged in (whole[:99], whole.replace('"clip": ', '"clip": 1', 1), "[]"):
        path.write_text(damaged)
        with pytest.warns(WakefulWarning, match="calibrated again"):
            np.testing.assert_array_equal(LanguageModel(folder, "qnn").logits([1, 2]), expected)
        assert path.read_text() == whole


def test_the_budget_decides_how_many_shadows_go(tmp_path, npu):
    folder, text = write_model(tmp_path / "model", "qwen2"), tmp_path / "text.txt"
    text.write_text("A line of the user's own.\r\n" * 40, "utf-16")
    assert wakeful("calibrate", folder, "--text", text, "--budget", 9).stdout.startswith("0 of 6")
    assert "OutlierLinear" not in wakeful("plan", folder, "--device", "qnn").stdout
    assert not wakeful("calibrate", folder, "--budget", 0).stdout.startswith("0 of")
    assert "OutlierLinear" in wakeful("plan", folder, "--device", "qnn").stdout
    text.write_text("Too short.")
    result = wakeful("calibrate", folder, "--text", text)
    assert (result.exit_code, "needs 512" in result.stderr) == (2, True)


def test_the_plan_gives_each_op_a_device_and_the_cpu_a_reason(npu):
    graphs = {
        g["graph"]: g
        for g in json.loads(wakeful("plan", "tiny", "--device", "qnn", "--json").stdout)["graphs"]
    }
    assert all(op["reason"] or op["device"] == "qnn" for g in graphs.values() for op in g["ops"])
    on_npu = {name for name, graph in graphs.items() if "qnn" in graph["modelled_seconds"]}
    assert (on_npu, npu.compiled) == ({"encoder", "cross"}, [])


def test_a_trace_shows_each_devices_tasks(folders, npu, tmp_path):
    arguments = "chat", "x" * 300, "--model", folders["qwen2"], "--device", "qnn", "--max-tokens", 2
    assert wakeful(*arguments, "--trace", tmp_path / "trace.json").exit_code == 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (pid,) = [e["pid"] for e in events if e["ph"] == "M" and e["args"]["name"] == "qnn"]
    runs = [e for e in events if e["ph"] == "X" and e["pid"] == pid]
    assert sorted((e["name"], e["args"]["chunk"]) for e in runs) == sorted(
        (name, chunk) for name in npu.compiled for chunk in (0, 1)
    )
    assert all(e["dur"] > 0 <= e["ts"] and e["tid"] == 1 for e in runs)
    assert wakeful(*arguments, "--trace", tmp_path / "trace.json" / "no").exit_code == 1


def test_a_precision_that_the_device_lacks_is_refused(folders, npu):
    with pytest.raises(OptionError, match="'f32' is not available for this model on qnn"):
        LanguageModel(folders["qwen2"], "qnn", "f32")
    assert Loader().chat(folders["qwen2"], Placement(precision="f32")).engine.prefill is None
