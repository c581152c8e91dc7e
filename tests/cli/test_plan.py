"""`wakeful plan`, for a chip that is absent."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from support.language_checkpoints import write_model
from wakeful.backends import devices
from wakeful.cli.app import app
from wakeful.errors import DeviceError

RATE = "times real time"


@pytest.fixture(autouse=True)
def no_chip(monkeypatch):
    def refuse(*_):
        raise DeviceError("no Ryzen AI NPU was found")

    monkeypatch.setitem(
        devices.ACCELERATORS, "xdna", replace(devices.ACCELERATORS["xdna"], open=refuse)
    )


def plan(*arguments):
    return CliRunner().invoke(app, ["plan", *map(str, arguments)])


def summary(*arguments):
    return json.loads(plan(*arguments, "--json").stdout)


def test_it_says_that_the_chip_is_absent_and_why():
    text = plan("tiny", "--device", "xdna", "--threads", 64).stdout
    assert "The chip is absent, so this is a model of npu2" in text
    assert "no Ryzen AI NPU was found" in text
    assert "64 threads of 64 cores" in text
    assert "simulator decodes" not in text


def test_the_cpu_alone_and_a_pessimistic_figure_are_set_beside_it():
    found, cpu = (summary("tiny", "--device", name, "--threads", 4) for name in ("xdna", "cpu"))
    assert found["cpu_alone"][RATE] == cpu["modelled"][RATE]
    assert found["pessimistic"][RATE] < found["modelled"][RATE]
    free = [found[name]["cores left free"] for name in ("cpu_alone", "modelled")]
    assert 4 <= free[0] < free[1] < found["cores"] == 8
    assert cpu["pessimistic"] is cpu["cpu_alone"] is cpu["chip"] is None


@pytest.mark.parametrize(("chip", "simulator"), [("npu1", "xdna-sim:npu1"), ("npu2", "xdna-sim")])
def test_a_named_chip_is_modelled_as_its_simulator_is(chip, simulator, tmp_path):
    folder = write_model(tmp_path, "llama")
    named = summary(folder, "--device", "xdna", "--chip", chip)
    simulated = summary(folder, "--device", simulator)
    assert named["chip"] == simulated["chip"] == chip
    rate = "prompt tokens a second"
    assert named["modelled"][rate] == simulated["modelled"][rate]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "xdna", "--chip", "npu3"], "choose from: npu1, npu2"),
        (["--device", "cpu", "--chip", "npu1"], "only for the device xdna"),
        (["--device", "xdna", "--chip", "npu1", "--precision", "bfp16"], "npu1 has no bfp16"),
    ],
)
def test_a_wrong_chip_is_refused(arguments, message):
    result = plan("tiny", *arguments)
    assert result.exit_code != 0
    assert message in result.output
