"""What Realtime, Wyoming and `listen` keep of a conversation, and what a thinking model says."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from wyoming.asr import Transcript

from benchmarks.serving import RunningDaemon, send
from support.chat_templates import ALWAYS_THINKS, QWEN3
from support.commands import COMMAND
from support.daemons import ASK, converse
from support.language_checkpoints import write_scripted
from support.media import CLIPS

pytestmark = pytest.mark.whole

CONTEXT = 4096
FRAME = len("\nuser") + 2  # the tokens around a user's message, in which a byte is a token
THOUGHT = "<think>", "Hm.", "</think>", "\n\n"  # reasoning is off in a prompt that ends as it does


@pytest.fixture(scope="module", params=["--llm", "--heavy-llm"])
def thinker(request, tmp_path_factory):
    template = QWEN3 if request.param == "--llm" else ALWAYS_THINKS
    pieces = THOUGHT if template is QWEN3 else THOUGHT[1:]
    folder = write_scripted(tmp_path_factory.mktemp("model"), *pieces, "Paris", template=template)
    with RunningDaemon("--model", "tiny", request.param, folder, "--wyoming-port", 0) as daemon:
        daemon.folder = folder
        yield daemon
        assert "Error" not in daemon.log


class Session:
    def __init__(self, socket):
        self.socket = socket

    def ask(self, kind, answer, **fields):
        send(self.socket, kind, **fields)
        while not (event := json.loads(self.socket.recv(60)))["type"].endswith(answer):
            pass
        return event

    def write(self, text, role="user"):
        item = {"type": "message", "role": role, "content": [{"text": text}]}
        return self.ask("conversation.item.create", ("item.done", "error"), item=item)

    def respond(self, **given):
        given["max_output_tokens"] = 1
        return self.ask("response.create", "response.done", response=given)["response"]

    def prompt_tokens(self):
        """The answer is deleted again."""
        response = self.respond()
        (answer,) = response["output"]
        self.ask("conversation.item.delete", "deleted", item_id=answer["id"])
        return response["usage"]["input_tokens"]


@contextmanager
def session(daemon):
    with daemon.realtime("model=gpt-realtime") as socket:
        yield Session(socket)


def test_a_system_item_outlasts_the_limit_on_items(thinker):
    with session(thinker) as live:
        system = live.write("s" * 500, "system")["item"]["id"]
        alone = live.prompt_tokens()
        for _ in range(200):
            live.write("a")
        assert live.prompt_tokens() == alone + 200 * (FRAME + 1)
        for _ in range(100):
            live.write("a")
        assert live.prompt_tokens() == alone + 255 * (FRAME + 1)
        found = live.ask("conversation.item.retrieve", ("retrieved", "error"), item_id=system)
        assert found["item"]["role"] == "system"


def test_a_full_context_loses_only_the_turns_that_must_go(thinker):
    with session(thinker) as live:
        live.write("s" * 500, "system")
        alone = live.prompt_tokens()
        for _ in range(60):
            live.write("a" * (100 - FRAME))
        assert live.prompt_tokens() == alone + (CONTEXT - 1 - alone) // 100 * 100


@pytest.mark.parametrize("role", ["user", "assistant", "system"])
def test_an_item_that_is_refused_changes_nothing(thinker, role):
    with session(thinker) as live:
        live.write("Be brief.", "system")
        live.write("My name is Matilda.")
        before = live.prompt_tokens()
        live.write("word " * 12_000, role)
        assert live.respond()["status_details"]["error"]["code"] == "context_length_exceeded"
        assert live.prompt_tokens() == before
        assert "Unicode" in live.write("\ud800", role)["error"]["message"]
        assert live.respond(instructions="word " * 12_000)["status"] == "failed"
        assert live.prompt_tokens() == before


def test_system_items_cannot_crowd_out_the_turns(thinker):
    with session(thinker) as live:
        answers = [live.write("s", "system") for _ in range(129)]
    assert "item" in answers[-2] and "128 system items" in answers[-1]["error"]["message"]


def tokens_of_a_turn(daemon, kind, text, id):
    metric = f'wakeful_tokens_total{{.*"{kind}"'
    before = daemon.metric(metric)
    (event,) = converse(daemon, Transcript(text, {"conversation_id": id}))
    return event.data["text"], daemon.metric(metric) - before


def test_wyoming_loses_only_the_turns_that_must_go(thinker):
    def ask(text):
        return tokens_of_a_turn(thinker, "prompt", text, "long")[1]

    sizes = [ask("a" * 500) for _ in range(10)]
    assert sizes == sorted(sizes) and sizes[-2] == sizes[-1]
    assert sizes[-1] <= CONTEXT - 200 < sizes[-1] + sizes[1] - sizes[0]
    assert (ask("a" * 5000), ask("a" * 500)) == (0, sizes[-1])


def test_wyoming_answers_without_reasoning(thinker):
    assert tokens_of_a_turn(thinker, "generated", "Hello", "short") == ("Paris", 1)


@pytest.mark.parametrize("is_remote", [False, True])
def test_listen_answers_without_reasoning(thinker, is_remote):
    where = ["--server", thinker.url] if is_remote else ["--model", "tiny", "--llm", thinker.folder]
    command = [*COMMAND, "listen", "--answer", "--json", "--max-tokens", "2", *where]
    done = subprocess.run(command, input=(CLIPS / "command.flac").read_bytes(), capture_output=True)
    events = map(json.loads, done.stdout.splitlines())
    assert [event["text"] for event in events if event["type"] == "answer"] == ["Paris"]


def test_the_daemons_own_chat_gives_every_part(thinker):
    lines = thinker.http.post("/wakeful/chat", json={"model": "auto", "messages": ASK}).iter_lines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if "{" in line]
    assert [event["type"] for event in events] == ["reasoning", "text", "summary"]
