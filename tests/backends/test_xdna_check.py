"""`wakeful devices --check`, against the stand-ins for the toolchain and pyxrt."""

import json

import pytest
from typer.testing import CliRunner

from wakeful import DeviceError
from wakeful.backends import xdna_check as check
from wakeful.backends.xdna import system, toolchain
from wakeful.cli.app import app

pytestmark = pytest.mark.whole


@pytest.fixture
def run_check(machine, monkeypatch):
    """A function that runs the command, and returns its outcome, its report and the steps."""
    monkeypatch.setattr(check, "SHAPES", ((256, 64, 256), (256, 192, 256)))
    monkeypatch.setattr(check, "REPEATS", 1)
    monkeypatch.setattr(check, "CHAIN_JOBS", 2)
    monkeypatch.setenv("STAND_IN_NAME", "NPU Phoenix")

    def run():
        path = machine.root / "report.json"
        outcome = CliRunner().invoke(app, ["devices", "--check", str(path)])
        report = json.loads(path.read_text())
        return outcome, report, {step["name"]: step for step in report["steps"]}

    return run


@pytest.fixture
def only_matmuls(monkeypatch):
    monkeypatch.setattr(check, "self_test", lambda _: 0.0)
    monkeypatch.setattr(check, "check_decoder", lambda _: 1.0)


def failed(steps):
    return [name for name, step in steps.items() if not step["passed"]]


def test_every_design_is_compiled_tested_and_timed(run_check, machine, monkeypatch):
    monkeypatch.setenv("STAND_IN_NAME", "RyzenAI-npu4")
    (machine.root / "sys/bus/pci/devices/0/fw_version").write_text("1.1.2.64\n")
    outcome, report, steps = run_check()
    assert (outcome.exit_code, failed(steps), report["finished"]) == (0, [], True)
    assert (report["xdna"]["firmware"], steps["device"]["figures"]["copies"]) == (["1.1.2.64"], 0)
    for design in ("int8", "bf16", "bfp16", "bf16-through-bfp16"):
        assert steps[f"self-test npu2-{design}"]["figures"]["integer_error"] == 0
        times = steps[f"time npu2-{design}"]["figures"]["256x192x256"]
        assert min(times["measured_seconds"], times["modelled_seconds"]) > 0
    assert 0.005 < steps["self-test npu2-bfp16"]["figures"]["normal_error"] < 0.015
    assert list(steps["time overheads"]["figures"]) == ["a chained job", "a change of design"]
    assert 0 < steps["back end"]["figures"]["error"] < 0.05
    assert steps["decoder"]["figures"]["measured_over_modelled"] > 0
    assert all(name in outcome.stdout for name in steps)


def test_a_wrong_result_is_tried_with_copies_and_stops_no_other_design(
    run_check, machine, only_matmuls
):
    machine.doom("error\n\ngarbage")
    outcome, report, steps = run_check()
    assert (failed(steps), report["finished"]) == (["self-test npu1-int8"], True)
    assert "256x192x256 is off by 1 " in steps["self-test npu1-int8"]["detail"]
    assert "STATE_ERROR" in steps["self-test npu1-int8"]["warnings"][0]
    assert "WAKEFUL_XDNA_COPY" in steps["self-test npu1-int8 with copies"]["detail"]
    assert "time npu1-bf16" in steps and "time npu1-int8" not in steps
    assert outcome.exit_code and "failed at: self-test npu1-int8" in outcome.stderr


def test_a_compilers_failure_is_reported_without_the_home_folder(
    run_check, machine, only_matmuls, monkeypatch
):
    def fail(stream):
        raise DeviceError(f"{machine.root}/kernel.cc did not compile")

    monkeypatch.setattr(toolchain, "compiled", fail)
    monkeypatch.setenv("HOME", str(machine.root))
    _, _, steps = run_check()
    assert failed(steps) == ["compile npu1-int8", "compile npu1-bf16"]
    assert steps["compile npu1-int8"]["detail"] == "~/kernel.cc did not compile"


def test_a_missing_driver_still_gives_a_report(run_check, machine):
    (machine.root / "sys/bus/pci/devices/0/accel/accel0").unlink()
    outcome, _, steps = run_check()
    assert outcome.exit_code and list(steps) == failed(steps) == ["set-up"]
    assert "amdxdna driver is not loaded" in outcome.stdout


def test_the_report_is_saved_before_a_step_that_could_hang(run_check, machine, monkeypatch):
    seen = []

    def open_array():
        seen.append(json.loads((machine.root / "report.json").read_text()))
        raise KeyError("a bug")

    monkeypatch.setattr(system, "open_array", open_array)
    _, _, steps = run_check()
    assert [(len(report["steps"]), report["finished"]) for report in seen] == [(1, False)]
    assert steps["device"]["detail"] == "KeyError('a bug')"


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("log/report.json", [], "cannot write"),
        ("/", [], "not a regular file"),
        ("report.json", ["--compile"], "cannot be used with"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(name, flags, cause, machine):
    outcome = CliRunner().invoke(app, ["devices", "--check", str(machine.root / name), *flags])
    assert outcome.exit_code and cause in outcome.stderr and not outcome.stdout
