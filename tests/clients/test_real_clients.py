"""Other people's programs against a real daemon, with no setting but its address and its key.

`install.sh` makes their environments. Each script in `programs/` runs in one of them.
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from benchmarks.serving import RunningDaemon
from support.daemons import as_wav
from support.language_checkpoints import SMOL
from support.speech import errors, join

pytestmark = [pytest.mark.clients, pytest.mark.timeout(900)]
KEY = "a-key"


@pytest.fixture(scope="module")
def keyed():
    flags = "--model", "tiny", "--llm", SMOL, "--wyoming-port", 0, "--api-key", KEY
    with RunningDaemon(*flags) as running:
        yield running


@pytest.fixture
def run(keyed, tmp_path):
    """Run a script, and return what it printed. The daemon must have refused it nothing."""

    def refusals():
        return keyed.metric(r'wakeful_requests_total.*"[45]\d\d"')

    def run(environment, script, *more):
        folder = os.environ.get("WAKEFUL_CLIENTS")
        if not folder or not Path(folder, environment).is_dir():
            reason = f"WAKEFUL_CLIENTS does not name a folder where install.sh put {environment}"
            pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
        (recording := tmp_path / "command.wav").write_bytes(as_wav(join(0.3, "command", 1.5)))
        python = Path(folder, environment, "bin", "python").absolute()
        path = Path(__file__).with_name("programs") / script
        command = [python, "-I", path, f"{keyed.url}/v1", KEY, recording, *map(str, more)]
        before = refusals()
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-5000:]
        assert refusals() == before, done.stderr[-5000:]
        print(done.stdout)
        return json.loads(done.stdout)

    return run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_livekit(run):
    found = run("voice", "with_livekit.py")
    for way in ("recording", "server_turns", "own_commits"):
        assert errors(found[way], "command") == 0
    assert found["answer"].strip()
    name, arguments = found["calls"][0]
    assert (name, list(arguments)) == ("turn_on", ["room"])


def test_pipecat(run):
    found = run("voice", "with_pipecat.py")
    assert errors(found["recording"], "command") == errors(found["live"], "command") == 0
    assert found["answer"].strip()


@pytest.mark.slow
def test_home_assistant(run, keyed):
    found = run("home-assistant", "with_home_assistant.py", free_port(), keyed.wyoming_port)
    assert errors(found["heard"], "command") == 0
    assert (found["model"], found["streams"]) == (SMOL, True)
    assert found["response"]["response_type"] != "error"
    _, call, result, *later = found["turns"]
    assert result["tool_call_id"] in call["tool_calls"][0]
    assert any(turn["role"] == "assistant" for turn in later)  # the model was given the result


@pytest.mark.slow
def test_open_webui(run):
    found = run("open-webui", "with_open_webui.py", free_port())
    assert errors(found["heard"], "command") == 0
    assert found["model"] == SMOL
    assert found["answer"]["output"] and not found["answer"].get("error")
