"""`wakeful transcribe --ray`, on clusters of this machine's own."""

import json
import subprocess

import psutil
import pytest

from support.commands import COMMAND
from support.daemons import eventually
from support.media import TEXTS, write_audio
from support.speech import join
from wakeful.api.cluster import private_head

pytestmark = pytest.mark.cluster


def command(folder, out, *flags):
    given = "transcribe", folder, "--model", "tiny", "--language", "en", "-f", "json", "-o", out
    return [*COMMAND, *map(str, (*given, *flags))]


def descendants(pid, sign):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            found += [child] * (sign in " ".join(child.cmdline()))
        except psutil.Error:
            continue
    return found


@pytest.fixture
def two_nodes(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with private_head() as settings:
        from ray.cluster_utils import Cluster

        own = {"num_cpus": 1, "object_store_memory": 80 << 20, "resources": settings["resources"]}
        cluster = Cluster(initialize_head=True, head_node_args=settings | own)
        cluster.add_node(**own)
    yield cluster
    cluster.shutdown()


def test_fifty_files_match_one_process_though_a_worker_is_killed(two_nodes, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    names = list(TEXTS)[1:]
    for index in range(50):
        write_audio(
            folder / f"{index:02}.flac",
            join(index / 100, *[names[index % 10]] * (1 + 4 * (index == 17))),
        )
    (folder / "bad.mp3").write_text("no audio")
    one, many = tmp_path / "one", tmp_path / "many"
    assert subprocess.run(command(folder, one)).returncode == 1
    spread = command(folder, many, "--ray", two_nodes.address)
    with subprocess.Popen(spread, stderr=subprocess.PIPE, text=True) as driver:
        eventually(lambda: len(list(many.glob("*.json"))) >= 20, 200)
        assert len(descendants(None, "ray::_RayWorker")) == 2
        eventually(
            lambda: [
                worker.kill() or 1 for worker in descendants(None, "ray::_RayWorker.transcribe")[:1]
            ]
        )
        said = driver.communicate()[1]
    assert (
        driver.returncode,
        said.count("error:"),
        "bad.mp3" in said,
        "worker was lost" in said,
    ) == (1, 1, True, True)
    ours, theirs = (
        {p.name: json.loads(p.read_text()) for p in out.iterdir()} for out in (one, many)
    )
    assert ours == theirs and len(ours) == 50
    by_time = sorted(many.iterdir(), key=lambda path: path.stat().st_mtime)
    assert by_time.index(many / "17.json") < 20  # the longest starts first


def test_workers_import_nothing_from_the_working_folder(tmp_path):
    write_audio(tmp_path / "thanks.flac", join("thanks"))
    for name in ("random", "av", "tokenizers"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    python, *arguments = command("thanks.flac", ".", "--ray", "local")
    done = subprocess.run([python, "-P", *arguments], cwd=tmp_path)  # as the installed command
    assert not (tmp_path / "imported").exists()
    assert done.returncode == 0 and (tmp_path / "thanks.json").exists()


def test_a_local_cluster_resumes_and_starts_no_dashboard(tmp_path):
    (folder := tmp_path / "archive").mkdir()
    write_audio(folder / "thanks.flac", join("thanks"))
    subprocess.run(command(folder, tmp_path), check=True)
    (tmp_path / "thanks.json").write_text("kept")
    write_audio(folder / "command.flac", join("command"))
    with subprocess.Popen(command(folder, tmp_path, "--ray", "local", "--skip-existing")) as driver:
        eventually(lambda: descendants(driver.pid, "ray::_RayWorker"), 100)
        assert not descendants(driver.pid, "dashboard.py")
        (store,) = descendants(driver.pid, "gcs_server")
        assert store.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
        assert {
            c.laddr.ip.removeprefix("::ffff:")
            for c in store.net_connections()
            if c.status == "LISTEN"
        } <= {"127.0.0.1", "::1"}
    assert (driver.returncode, (tmp_path / "thanks.json").read_text()) == (0, "kept")
    assert json.loads((tmp_path / "command.json").read_text())["text"].strip() == TEXTS["command"]


def test_workers_label_speakers_as_one_process_does(tmp_path, speaker_model):
    write_audio(tmp_path / "talk.flac", join("sentence-00", 1.0, "sentence-01"))
    write_audio(tmp_path / "ann.flac", join("sentence-02", "sentence-03"))
    (tmp_path / "networks").symlink_to(speaker_model)
    flags = "--known-speaker", "Ann=ann.flac", "--speaker-model", "networks"
    subprocess.run(command("talk.flac", "one.json", *flags), cwd=tmp_path, check=True)
    spread = command("talk.flac", "many.json", *flags, "--ray", "local")
    subprocess.run(spread, cwd=tmp_path, check=True)
    one, many = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "many.json"))
    assert one == many and {segment["speaker"] for segment in many["segments"]} == {"Ann"}
