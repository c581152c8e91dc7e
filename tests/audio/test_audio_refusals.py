"""Input that is refused with its cause, and media that must not open anything else."""

import io
import os
import select
import socket
import struct

import av
import numpy as np
import pytest

from support.media import clip_path, load_clip, pipe_of, truncate, write_audio, write_tracks
from wakeful.audio import container
from wakeful.audio.source import open_audio
from wakeful.errors import AudioError

SPEECH = load_clip("thanks")


def refusal(source, **options):
    with pytest.raises(AudioError) as raised:
        open_audio(source, warn=pytest.fail, **options)
    assert str(raised.value).isprintable()
    return str(raised.value)


@pytest.fixture(autouse=True)
def nothing_reaches_stderr(capfd):
    yield
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", b"", "it is empty"),
        ("a.wav", b"Dear diary,\n" * 99, "not an audio or video file"),
        ("a.txt", b"Dear diary,\n" * 99, "not an audio or video file"),
        ("a.mp3", np.random.default_rng(0).bytes(9999), "not an audio or video file"),
        ("a.flac", b"Dear diary,\n" * 99, "no audio that can be decoded"),
        ("a.srt", b"1\n00:00:01,000 --> 00:00:02,000\nHello\n\n", "no audio track"),
        ("a.pgm", b"P5\n2 2\n255\n\0\0\0\0", "an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_audio(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    message = refusal(path)
    assert message.startswith(f"cannot read {path}: ")
    assert cause in message


def test_paths_that_cannot_be_opened(tmp_path):
    assert refusal(tmp_path / "a.wav") == f"cannot read {tmp_path / 'a.wav'}: no such file"
    assert "no such file" in refusal(tmp_path / "two\nlines.wav")
    assert "null" in refusal("a\0b")
    assert "a folder" in refusal(tmp_path)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root may read any file")
def test_a_file_without_permission(tmp_path):
    write_audio(tmp_path / "a.wav", SPEECH).chmod(0)
    assert "Permission denied" in refusal(tmp_path / "a.wav")


def test_a_video_with_no_sound(tmp_path):
    assert "video with no sound" in refusal(write_tracks(tmp_path / "a.mp4", [], video=(0, 1)))


def test_an_mp4_that_lost_its_index(tmp_path):
    assert "index is missing" in refusal(truncate(write_audio(tmp_path / "a.m4a", SPEECH)))


def test_file_objects_that_cannot_be_read(tmp_path):
    with clip_path("thanks").open() as text:
        assert "text mode" in refusal(text)
    with (tmp_path / "a.wav").open("wb") as written:
        assert "not open for reading" in refusal(written)
    assert "closed file" in refusal(text.buffer)
    with pipe_of(b"") as pipe:
        assert "it is empty" in refusal(pipe)
    unwound = io.BytesIO()
    unwound.write(clip_path("thanks").read_bytes())
    assert "seek(0)" in refusal(unwound)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "not NoneType"),
        (3, "not int"),
        ([0.0], "not list"),
        (b"", "<bytes>: it is empty"),
        (b"Dear diary,\n" * 99, "<bytes>: it is not an audio or video file"),
        (np.zeros(9, np.int32), "are int32; pass floats from -1 to 1, or 16-bit PCM as int16"),
        (np.zeros(9, np.uint16), "uint16"),
        (np.zeros(9, np.int8), "int8"),
        (np.zeros((80, 3000)), "1 to 32 channels"),
        (np.zeros((1, 2, 99)), "shape (1, 2, 99)"),
        (np.zeros((0, 0)), "shape (0, 0)"),
        (np.zeros(9, np.complex64), "complex64"),
        (np.zeros((2, 9)), "shape (2, 9), in which either axis"),
        (np.zeros(()), "shape ()"),
        (np.array([0, np.nan]), "NaN"),
        (np.array([0, -np.inf]), "infinity"),
        (np.array([1e300]), "scale them"),
    ],
)
def test_values_that_are_not_audio(source, cause):
    assert cause in refusal(source)


def test_an_array_has_one_track():
    assert "no audio track 1" in refusal(SPEECH, track=1)


@pytest.fixture
def listener():
    """A loopback address of the test's own, at which nothing may arrive."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"
        assert select.select([server], [], [], 0)[0] == []


PLAYLISTS = {
    "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
    "a.ffconcat": "ffconcat version 1.0\nfile '{target}'\n",
    "disguised.mp3": "ffconcat version 1.0\nfile '{target}'\n",
    "a.pls": "[playlist]\nFile1={target}\n",
    "a.mpd": '<?xml version="1.0"?><MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011">'
    '<Period><AdaptationSet mimeType="audio/mp4"><Representation id="1"><BaseURL>{target}'
    "</BaseURL></Representation></AdaptationSet></Period></MPD>",
    "a.sdp": "v=0\no=- 0 0 IN IP4 127.0.0.1\ns=a\nc=IN IP4 127.0.0.1\nt=0 0\n"
    "m=audio {port} RTP/AVP 0\n",
}


@pytest.mark.parametrize("guard", ["both lists", "protocol list alone"])
@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, listener, name, guard):
    monkeypatch.chdir(tmp_path)
    if guard == "protocol list alone":
        monkeypatch.setattr(container, "ALLOWED_FORMATS", ",".join(av.formats_available))
    local = write_audio(tmp_path / "private.ts", SPEECH)
    for target in (local.name, local, f"http://{listener}/a.ts"):
        text = PLAYLISTS[name].format(target=target, port=listener.split(":")[1])
        (tmp_path / name).write_text(text)
        assert "it is a playlist" in refusal(name)
        with pipe_of(text.encode()) as pipe:
            assert "it is a playlist" in refusal(pipe)


def test_unconfined_ffmpeg_would_follow_these_playlists(tmp_path):
    write_audio(tmp_path / "private.ts", SPEECH)
    for name in ("a.m3u8", "disguised.mp3"):
        (tmp_path / name).write_text(PLAYLISTS[name].format(target="private.ts"))
        with av.open(str(tmp_path / name)) as unconfined:
            assert next(unconfined.decode(audio=0)).samples


def test_a_url_is_not_fetched(listener):
    assert "URLs are not fetched" in refusal(f"http://{listener}/a.wav")


def test_an_image_pattern_is_not_expanded(tmp_path):
    (tmp_path / "1.pgm").write_bytes(b"P5\n2 2\n255\n\0\0\0\0")
    (tmp_path / "%d.pgm").write_text("Dear diary")
    assert "not an audio or video file" in refusal(tmp_path / "%d.pgm")


def refer_to(movie, target):
    """Point a QuickTime file's track, whose index is at its end, at another file."""
    path = b"folder/" + target.encode()
    alias = bytes(130) + struct.pack(">hh", 1, 1) + bytes(16)
    alias += struct.pack(">hh", 2, len(path)) + path + bytes(len(path) % 2) + b"\xff\xff\0\0"
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    data = bytearray(movie.read_bytes())
    old_entry = data.rindex(b"dref") + 12
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size_at = data.rindex(box, 0, old_entry) - 4
        struct.pack_into(
            ">I", data, size_at, struct.unpack_from(">I", data, size_at)[0] + len(alias)
        )
    data[old_entry : old_entry + 12] = entry
    movie.write_bytes(data)


def test_a_quicktime_reference_is_not_followed(tmp_path):
    write_audio(tmp_path / "private.mov", SPEECH)
    refer_to(movie := write_audio(tmp_path / "a.mov", 0 * SPEECH), "private.mov")
    with av.open(str(movie), container_options={"enable_drefs": "1"}) as unconfined:
        assert any(frame.to_ndarray().any() for frame in unconfined.decode(audio=0))
    assert "kept in another file" in refusal(movie)
