"""Starts Open WebUI, and asks of it what its page does. Prints what it got, as JSON."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx

URL, KEY, RECORDING, OWN_PORT = sys.argv[1:]
CONNECTIONS = {
    "OPENAI_API_BASE_URL": URL,
    "OPENAI_API_KEY": KEY,
    "AUDIO_STT_ENGINE": "openai",
    "AUDIO_STT_OPENAI_API_BASE_URL": URL,
    "AUDIO_STT_OPENAI_API_KEY": KEY,
}
ISOLATION = {
    "DATA_DIR": str(Path.cwd()),
    "OFFLINE_MODE": "true",  # no downloads, and no check for updates
    "ENABLE_OLLAMA_API": "false",
    "ANONYMIZED_TELEMETRY": "false",
}


def wait_until_up(http, server):
    while server.poll() is None:
        try:
            return http.get("/health")
        except httpx.ConnectError:
            time.sleep(0.5)
    sys.exit("Open WebUI has ended")


def chat(http, model, question):
    """Start a chat as the page does. With a session id, Open WebUI adds its own tools."""
    asked = {"id": str(uuid.uuid4()), "role": "user", "content": question, "parentId": None}
    answer_id = str(uuid.uuid4())
    body = {"model": model, "stream": True, "session_id": "page", "parent_id": None}
    body |= {"id": answer_id, "user_message": asked}
    chat_id = http.post("/api/chat/completions", json=body).json()["chat_id"]
    while True:
        saved = http.get(f"/api/v1/chats/{chat_id}").json()
        answer = saved["chat"]["history"]["messages"][answer_id]
        if answer.get("done") or answer.get("error"):
            return answer
        time.sleep(1)


def use(http):
    account = {"name": "Test", "email": "test@example.com", "password": uuid.uuid4().hex}
    token = http.post("/api/v1/auths/signup", json=account).json()["token"]
    http.headers["authorization"] = f"Bearer {token}"
    upload = {"file": ("recording.wav", Path(RECORDING).read_bytes(), "audio/wav")}
    heard = http.post("/api/v1/audio/transcriptions", files=upload).json()["text"]
    model = http.get("/api/models").json()["data"][0]["id"]
    answer = chat(http, model, "What is the capital of France?")
    return {"heard": heard, "model": model, "answer": answer}


def check(response):
    assert response.is_success, response.read()


def main():
    program = Path(sys.executable).with_name("open-webui")
    command = [program, "serve", "--host", "127.0.0.1", "--port", OWN_PORT]
    server = subprocess.Popen(command, env=os.environ | CONNECTIONS | ISOLATION, stdout=sys.stderr)
    settings = {"timeout": 300, "trust_env": False, "event_hooks": {"response": [check]}}
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{OWN_PORT}", **settings) as http:
            wait_until_up(http, server)
            print(json.dumps(use(http)))
    finally:
        server.kill()


main()
