"""A model hub on loopback, with the routes that huggingface_hub uses to download."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NAME = "own/model"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(path)
        commit = next((each for each in hub.commits if each in path), list(hub.commits)[-1])
        files = hub.commits[commit]
        listed = [
            {"type": "file", "path": name, "rfilename": name, "size": len(data), "oid": _tag(data)}
            for name, data in files.items()
        ]
        if "/resolve/" in path:
            name = path.split("/", 5)[5]
            body = None if self.command == "GET" and name in hub.broken else files.get(name)
        elif "/tree/" in path:
            body = json.dumps(listed).encode()
        else:
            body = json.dumps({"id": NAME, "sha": commit, "siblings": listed}).encode()
        self.send_response(404 if body is None else 200)
        self.send_header("x-repo-commit", commit)
        self.send_header("etag", _tag(body or b""))
        self.send_header("content-length", len(body or b""))
        self.end_headers()
        self.wfile.write((body or b"") * (self.command == "GET"))

    do_HEAD, log_message = do_GET, lambda *_: None


def _tag(data):
    return hashlib.sha1(data).hexdigest()


class MockHub(ThreadingHTTPServer):
    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.requests, self.broken = {}, [], set()
        endpoint = f"http://127.0.0.1:{self.server_port}"
        self.variables = {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(cache)}

    def commit(self, folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        held = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
        self.commits["abcdef"[len(self.commits)] * 40] = held

    def stop(self):
        self.shutdown()
        self.server_close()


@contextmanager
def serving(folder, cache):
    hub = MockHub(cache)
    hub.commit(Path(folder))
    threading.Thread(target=hub.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield hub
    finally:
        hub.stop()
