"""The real IRON generator and host code, against strict stand-ins for the toolchain and pyxrt."""

import json
import os

import numpy as np
import pytest
from typer.testing import CliRunner

from support import op_table
from support.laptop import STAND_INS
from wakeful import DeviceError, WakefulWarning
from wakeful.backends import devices
from wakeful.backends.reference import ReferenceBackend
from wakeful.backends.self_test import self_test
from wakeful.backends.xdna import catalogue, host, system, toolchain
from wakeful.backends.xdna.decoder.cache import PAGE
from wakeful.cli.app import app
from wakeful.graph.builder import dense
from wakeful.graph.protocols import Scratch
from wakeful.weights.checkpoint import ArrayWeights

pytestmark = pytest.mark.whole


def compiled_product(precision=None):
    """A function that runs a product, and returns its error."""
    rng = np.random.default_rng(0)
    x, matrix = op_table.normal(rng, 9, 300), op_table.normal(rng, 100, 300)
    graph = op_table.single(lambda g, x: g.linear(x, dense("w", 100, 300, bias=False)), x=300)
    backend = devices.open_accelerator("xdna", precision)
    program = backend.compile(graph.finish(), ArrayWeights("w", {"w.weight": matrix}))
    return lambda: op_table.relative_error(program.run({"x": x}, {}, Scratch())["y"], x @ matrix.T)


@pytest.mark.parametrize(
    ("name", "precision"),
    [("RyzenAI-npu4", "bf16"), ("NPU Strix", "bfp16"), ("NPU Phoenix", "bf16")],
)
def test_weights_cross_once_however_many_runs_follow(name, precision, machine, monkeypatch):
    monkeypatch.setenv("STAND_IN_NAME", name)
    error = compiled_product(precision)
    assert error() < 0.015
    built = machine.counts()
    assert error() < 0.015
    assert (built["heap bo"], built["host bo"]) == (2 + 1, 0)  # two streams check the design
    # The input is flushed, and the result. Nothing is built, and the weights are left alone.
    later = (machine.counts() - built).elements()
    assert sorted(line.split()[0] for line in later) == ["from", "start", "to"]


def test_decoding_sends_only_the_pages_that_it_appends_to(machine):
    decoder = devices.open_accelerator("xdna").decoder
    made, graph, weights = op_table.make("grouped_cache-1-64-70")
    program, (spec,) = decoder.compile(graph, weights), graph.caches
    state = {"self": decoder.allocate(spec, 3)}
    expected = op_table.run(ReferenceBackend(), graph, weights, made.steps)
    steps = [{name: rows[:3] for name, rows in made.steps[0].items()}]
    steps += [{name: rows[at : at + 1] for name, rows in made.steps[0].items()} for at in (3, 4)]
    found = [program.run(step, state, Scratch())["y"] for step in steps[:2]]
    assert machine.counts()[f"to device {PAGE.itemsize}"] == spec.heads  # after the new sheet
    machine.doom("crash")
    with pytest.warns(WakefulWarning, match="died"):
        found.append(program.run(steps[2], state, Scratch())["y"])
    assert op_table.relative_error(np.vstack(found), expected[0]["y"][:5]) < 0.1


def test_a_decoder_is_checked_and_timed_before_it_is_trusted(machine):
    npu = devices.open_accelerator("xdna")
    machine.doom("\n\ngarbage")  # the first feed-forward block
    with pytest.raises(DeviceError, match="lost their place"):
        devices.trust_decoder(npu)
    machine.doom("evicted\n" * 5)  # no dispatch needs what an earlier one left in the cores
    devices.trust_decoder(npu)
    assert npu.decoder.slowness != 1


def test_designs_take_turns_in_a_few_contexts(machine, monkeypatch):
    monkeypatch.setattr(host, "MAX_DESIGNS", 1)
    backend = devices.open_accelerator("xdna")
    assert max(self_test(backend), self_test(backend)) < 0.01
    assert (machine.counts()["contexts 1"], machine.counts()["contexts 2"]) == (4, 0)


def test_a_design_that_gives_garbage_is_not_trusted(machine):
    machine.doom("garbage")
    with pytest.raises(DeviceError, match="of the CPU's result"):
        compiled_product()


def test_one_command_compiles_every_design_once(machine, monkeypatch):
    first = CliRunner().invoke(app, ["devices", "--compile"])
    assert (first.exit_code, len(first.stdout.splitlines())) == (0, 8)
    monkeypatch.setattr(toolchain, "subprocess", None)
    assert CliRunner().invoke(app, ["devices", "--compile"]).stdout == first.stdout


def test_a_compiler_failure_shows_what_it_said(machine, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(machine.root / "cache"))
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].replace(str(STAND_INS), ""))
    with pytest.raises(DeviceError, match=r"did not compile: .*No module named 'aie'"):
        toolchain.compiled(next(catalogue.all_streams()))


@pytest.mark.parametrize(
    ("missing", "advice"),
    [
        ("sys/bus/pci/devices/0/device", "no Ryzen AI NPU"),
        ("sys/bus/pci/devices/0/accel/accel0", "amdxdna driver"),
        ("dev/accel/accel0", "group render"),
        ("memlock", "memlock limit is 8 MB.*LimitMEMLOCK"),
        ("pyxrt", "WAKEFUL_XRT_PYTHON"),
        ("version", "mlir_aie is 1.3.1; run: pip install mlir_aie==1.4.1"),
        ("xclbinutil", "libxrt-utils"),
    ],
)
def test_each_lack_is_named_with_its_fix(missing, advice, machine, monkeypatch):
    if missing == "memlock":
        monkeypatch.setattr(system, "memlock_limit", lambda: 8 << 20)
    elif missing == "pyxrt":
        monkeypatch.setattr(system, "find_spec", lambda _: None)
        monkeypatch.setenv("WAKEFUL_XRT_PYTHON", "false")
    elif missing == "version":
        (machine.root / "mlir_aie-1.dist-info/METADATA").write_text(
            "Name: mlir_aie\nVersion: 1.3.1"
        )
    else:
        (machine.root / missing).unlink()
    with pytest.raises(DeviceError, match=f"xdna cannot be used: .*{advice}"):
        devices.open_accelerator("xdna")


def test_the_report_holds_the_self_test_and_the_versions(machine, monkeypatch):
    monkeypatch.setattr(devices, "ACCELERATORS", {"xdna": devices.ACCELERATORS["xdna"]})
    report = json.loads(CliRunner().invoke(app, ["devices", "--report"]).stdout)
    assert [device["status"] for device in report["devices"]] == ["ready", "ready"]
    assert (report["xdna"]["mlir_aie"], report["xdna"]["driver_nodes"]) == (
        "1.4.1",
        {"accel0": True},
    )
