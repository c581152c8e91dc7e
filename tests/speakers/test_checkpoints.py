"""Finding the speaker networks' files, and downloading them from a hub on loopback."""

import hashlib
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from wakeful.errors import ModelError, StorageError
from wakeful.speakers import checkpoints
from wakeful.speakers.checkpoints import EMBEDDING, SEGMENTATION, locate

CONTENTS = {"SEGMENTATION": b"one network", "EMBEDDING": b"the other network"}


class _Handler(BaseHTTPRequestHandler):
    """Like the real hubs, it sends a client elsewhere for the bytes."""

    def do_GET(self):
        hub, route = self.server, self.path.removeprefix("/stored")
        is_stored = route != self.path
        body = hub.files.get(route, b"") * is_stored
        hub.requests.append(self.headers)
        self.send_response(404 if route not in hub.files else 200 if is_stored else 302)
        self.send_header("location", f"/stored{route}")
        self.send_header("content-length", len(body) + hub.withheld * is_stored)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.withheld = {}, [], 0
        for file in (SEGMENTATION, EMBEDDING):
            monkeypatch.setenv(file.mirror_variable, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def small_files(hub, monkeypatch):
    for name, content in CONTENTS.items():
        digest = hashlib.sha256(content).hexdigest()
        file = replace(getattr(checkpoints, name), size=len(content), sha256=digest)
        monkeypatch.setattr(checkpoints, name, file)
        hub.files[file.route] = content


def contents(paths):
    return [path.read_bytes() for path in paths]


@pytest.mark.usefixtures("small_files")
class TestDownloads:
    def test_once_with_credit_and_no_account(self, hub, tmp_path, monkeypatch, caplog):
        monkeypatch.setenv("HF_TOKEN", "not to be sent")
        with caplog.at_level(logging.INFO, "wakeful"), ThreadPoolExecutor(2) as pool:
            first, second = pool.map(locate, [None] * 2, [tmp_path] * 2)
        assert first == second == locate(None, tmp_path)
        assert contents(first) == list(CONTENTS.values())
        assert len(hub.requests) == 4
        assert not any("authorization" in headers for headers in hub.requests)
        assert SEGMENTATION.credit in caplog.text and EMBEDDING.credit in caplog.text

    def test_a_damaged_one_is_fetched_again(self, tmp_path, monkeypatch):
        locate(None, tmp_path).segmentation.write_bytes(b"one netwerk")
        assert contents(locate(None, tmp_path)) == list(CONTENTS.values())
        locate(None, tmp_path).segmentation.write_bytes(b"one")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(ModelError, match=r"pytorch_model\.bin is damaged.*HF_HUB_OFFLINE"):
            locate(None, tmp_path)

    @pytest.mark.parametrize(
        ("sent", "withheld", "cause"),
        [
            (b"one netwerk", 0, "does not have the SHA-256"),
            (b"one network and more", 0, "does not have the SHA-256"),
            (b"one", 8, "closed connection"),
            (None, 0, "answered 404"),
        ],
    )
    def test_a_bad_one_is_not_kept(self, hub, tmp_path, sent, withheld, cause):
        hub.files, hub.withheld = {SEGMENTATION.route: sent} if sent else {}, withheld
        with pytest.raises(ModelError, match=f"{cause}.*WAKEFUL_SPEAKER_MODEL"):
            locate(None, tmp_path)
        assert {path.suffix for path in (tmp_path / "speakers").iterdir()} <= {".lock"}

    def test_a_bad_address(self, tmp_path, monkeypatch):
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", "no address")
        with pytest.raises(ModelError, match=r"campplus_cn_en_common\.pt is not on this machine"):
            locate(None, tmp_path)

    def test_nowhere_to_write(self, tmp_path):
        (tmp_path / "file").touch()
        with pytest.raises(StorageError, match="cannot write to"):
            locate(None, tmp_path / "file")


@pytest.mark.corpus
def test_the_real_files_have_the_published_digests(speaker_model, hub, tmp_path):
    real = contents(locate(speaker_model))
    hub.files = dict(zip((SEGMENTATION.route, EMBEDDING.route), real, strict=True))
    assert contents(locate(None, tmp_path)) == real


def put(path, content=b"other weights"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.mark.usefixtures("small_files")
def test_a_folder_holds_them_at_any_depth(hub, tmp_path):
    first = put(tmp_path / "a/b" / SEGMENTATION.name)
    with pytest.raises(ModelError, match=r"lacks campplus_cn_en_common\.pt"):
        locate(tmp_path)
    second = put(tmp_path / EMBEDDING.name)
    assert locate(str(tmp_path)) == (first, second)
    put(tmp_path / "c" / SEGMENTATION.name)
    with pytest.raises(ModelError, match=r"2 files named pytorch_model\.bin"):
        locate(tmp_path)
    published = put(tmp_path / "d" / SEGMENTATION.name, CONTENTS["SEGMENTATION"])
    assert locate(tmp_path) == (published, second)
    assert not hub.requests


@pytest.mark.parametrize("folder", ["", "no/such/folder", "a\0b", __file__, 7], ids=range(5))
def test_what_is_no_folder_is_refused(folder):
    with pytest.raises(ModelError, match=r"is no folder|is a folder, not int"):
        locate(folder)
