"""llama.cpp's server on loopback, and three ways to give tools to a model that knows none."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.engines import Engine, Peer
from benchmarks.environments import GGUF_WRITER
from benchmarks.workspace import BenchmarkError

Tools = list[dict[str, Any]]
CLIENTS = 4
WAYS = {
    "own-template": "`tools`, with the model's template",
    "tool-template": "`tools`, with a ChatML template that knows tools",
    "schema": "tools in the system prompt, and a schema in `response_format`",
}

# The <tool_call> convention of Hermes and Qwen, which llama.cpp recognises and constrains.
_TOOL_TEMPLATE = """\
{{- '<|im_start|>system\\nYou are a helpful assistant.' }}
{%- if tools %}
{{- ' You have access to the following tools:\\n<tools>\\n' }}
{%- for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}
{{- '</tools>\\n\\nTo call a tool, reply in this format:\\n<tool_call>\\n' }}
{{- '{"name": <function-name>, "arguments": <args-json-object>}\\n</tool_call>' }}
{%- endif %}
{{- '<|im_end|>\\n' }}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


@dataclass(frozen=True)
class Answer:
    text: str
    calls: list[tuple[str, str]]  # each one's name, and its arguments as JSON text


class LlamaServer:
    def __init__(self, http: httpx.Client, way: str) -> None:
        self._http, self._way = http, way

    def ask(self, text: str, tools: Tools, choice: str, max_tokens: int) -> Answer:
        messages = [{"role": "user", "content": text}]
        request = {"messages": messages, "temperature": 0, "max_tokens": max_tokens}
        if self._way == "schema":
            return self._ask_with_schema(request, tools, choice)
        request |= {"tools": tools, "tool_choice": choice, "parallel_tool_calls": False}
        message = self._complete(request)
        functions = [call["function"] for call in message.get("tool_calls") or []]
        return Answer(message["content"] or "", [(f["name"], f["arguments"]) for f in functions])

    def _ask_with_schema(self, request: dict[str, Any], tools: Tools, choice: str) -> Answer:
        functions = [tool["function"] for tool in tools]
        forms = [_object(name={"const": f["name"]}, arguments=f["parameters"]) for f in functions]
        system = (
            f"You have access to the following tools:\n{json.dumps(functions)}\n\n"
            'To call a tool, reply in JSON: {"name": ..., "arguments": {...}}.'
        )
        if choice == "auto":
            forms.append(_object(response={"type": "string"}))
            system += ' If no tool is needed, reply {"response": ...}.'
        request["messages"].insert(0, {"role": "system", "content": system})
        schema = {"name": "reply", "schema": {"anyOf": forms}}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
        content = self._complete(request)["content"]
        try:
            reply = json.loads(content)
        except ValueError:  # cut off by the token limit
            return Answer(content, [])
        if "response" in reply:
            return Answer(reply["response"], [])
        return Answer("", [(reply["name"], json.dumps(reply["arguments"]))])

    def _complete(self, request: dict[str, Any]) -> dict[str, Any]:
        response = self._http.post("/v1/chat/completions", json=request)
        if response.status_code == 500:  # it could not parse what the model wrote
            return {"content": response.text}
        return response.raise_for_status().json()["choices"][0]["message"]


def _object(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


@contextmanager
def running(model: str, way: str, threads: int) -> Iterator[LlamaServer]:
    if not (shutil.which("llama-server") and shutil.which("llama-quantize")):
        raise BenchmarkError("put llama.cpp's llama-server and llama-quantize on the PATH")
    peer = Peer(GGUF_WRITER, "gguf_chat", GGUF_WRITER)
    weights = Path(Engine("llama-server", "", (), peer).prepare_model(model), "Q8_0.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--jinja --offline --port {port} --threads {threads} --parallel {CLIENTS}"
    flags += f" --ctx-size {1536 * CLIENTS}"
    command = ["llama-server", "--model", str(weights), *flags.split()]
    with tempfile.TemporaryDirectory() as folder:
        log, template = Path(folder, "log"), Path(folder, "tools.jinja")
        if way == "tool-template":
            template.write_text(_TOOL_TEMPLATE)
            command += ["--chat-template-file", str(template)]
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdout=output, stderr=output) as child,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as http,
        ):
            try:
                while not _is_ready(http):
                    if child.poll() is not None:
                        raise BenchmarkError(f"llama-server ended:\n{log.read_text()[-2000:]}")
                    time.sleep(0.2)
                yield LlamaServer(http, way)
            finally:
                child.terminate()


def _is_ready(http: httpx.Client) -> bool:
    with suppress(httpx.ConnectError):
        return http.get("/health").is_success
    return False
