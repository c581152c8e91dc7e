"""What follows a file is read if it is sound, passed over if it is a tag, and else reported."""

import io
import struct
from functools import partial

import av
import numpy as np
import pytest

from support.media import RATE, load_clip, pipe_of, write_audio
from wakeful.audio.source import open_audio

SPEECH = load_clip("sentence-00")[: 2 * RATE]
KINDS = {
    **{suffix: {} for suffix in ("wav", "aiff", "flac", "ogg", "mp3", "aac", "ts", "m4a", "webm")},
    "avi": {},
    "untagged.mp3": {},
    "live.webm": {"options": {"live": "1"}},
    "fragmented.mp4": {"options": {"movflags": "frag_keyframe+empty_moov"}},
    "wv": {"codec": "wavpack"},
    "ac3": {"codec": "ac3", "rate": 44_100},
    "asf": {"codec": "mp2"},
    "mpg": {"codec": "mp2"},
    "flv": {"codec": "aac"},
}
JUNK = np.random.default_rng(0).bytes(3000)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    found = {k: write_audio(folder / f"a.{k}", SPEECH, **o).read_bytes() for k, o in KINDS.items()}
    with av.open(io.BytesIO(found["mp3"])) as container:
        found["untagged.mp3"] = b"".join(map(bytes, container.demux()))
    return found


def read_from(opener, data):
    warnings = []
    with opener(data) as source, open_audio(source, warn=warnings.append) as audio:
        return sum(block.shape[1] for block in audio.blocks()) / RATE, warnings


@pytest.fixture(params=["file", "pipe"])
def read(request):
    return partial(read_from, pipe_of if request.param == "pipe" else io.BytesIO)


@pytest.fixture(scope="module")
def lengths(files):
    return {kind: read_from(io.BytesIO, data)[0] for kind, data in files.items()}


@pytest.mark.parametrize(
    "first", [k if k == "flac" else pytest.param(k, marks=pytest.mark.whole) for k in KINDS]
)
def test_every_pair_of_formats_is_read_whole(files, lengths, read, first):
    for second in KINDS:
        seconds, warnings = read(files[first] + files[second])
        assert seconds == pytest.approx(lengths[first] + lengths[second], abs=0.15)
        # Frames that follow an MP3's own cannot be told from them.
        assert len(warnings) == ((first, second) == ("mp3", "untagged.mp3")), (second, warnings)


@pytest.mark.whole
@pytest.mark.parametrize("first", ["flac", "ogg", "live.webm", "ts", "aac"])
def test_a_second_file_may_be_longer_than_what_is_held_of_a_pipe(files, read, first):
    seconds, warnings = read(files[first] + files["untagged.mp3"] + files["wv"] * 60)
    assert (seconds, warnings) == (pytest.approx(124, abs=0.4), [])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("wav", "aiff")])
def test_bytes_in_no_format_are_reported(files, read, kind):
    seconds, (warning,) = read(files[kind] + JUNK)
    assert seconds == pytest.approx(read(files[kind])[0], abs=0.1)
    assert warning.startswith(("skipped 3,000 bytes at 0:0", "skipped what is joined"))


def test_a_file_behind_such_bytes_is_still_read(files, read):
    seconds, (warning,) = read(files["ogg"] + JUNK + files["aac"])
    assert seconds == pytest.approx(4, abs=0.15) and "3,000 bytes at 0:02.0" in warning


def test_bytes_after_a_wav_may_be_its_samples_and_the_warning_says_so(files, read):
    (warning,) = read(files["wav"] + JUNK)[1]
    assert "other data is joined to it" in warning


def ape_tag(has_header):
    item = struct.pack("<2I", len(JUNK), 2) + b"Cover Art (Front)\0" + JUNK
    mark = b"APETAGEX" + struct.pack("<4I8x", 2000, len(item) + 32, 1, 0)
    return mark * has_header + item + mark


ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
FILLERS = {
    "ID3v1": ID3V1,
    "ID3v2": b"ID3\x03\0\0\0\0\x17\x3cAPIC" + JUNK,
    "APE": ape_tag(True) + ID3V1,
    "APE with no header": ape_tag(False),
    "Lyrics3": b"LYRICSBEGINLYR00150" + b"la " * 50 + b"000169LYRICS200" + ID3V1,
    "zeros": bytes(9001),
}


@pytest.mark.parametrize("kind", ["flac", "ogg", "mp3", "untagged.mp3", "aac", "m4a", "webm", "wv"])
def test_tags_and_padding_are_no_fault_and_hide_no_file(files, read, kind):
    own = read(files[kind])[0]
    for name, filler in FILLERS.items():
        assert read(files[kind] + filler) == (pytest.approx(own, abs=0.07), []), name
        joined = read(files[kind] + filler + files["m4a"])
        assert joined == (pytest.approx(own + 2, abs=0.15), []), name


def test_tags_between_the_frames_of_a_radio_stream_do_not_divide_it(files, read):
    assert read((FILLERS["ID3v2"] + files["aac"]) * 3) == read(files["aac"] * 3)


def test_zeros_in_the_middle_of_an_mp3_are_damage(files, read):
    whole = files["untagged.mp3"]
    seconds, (warning,) = read(whole[:2000] + bytes(1000) + whole[3000:])
    assert seconds == pytest.approx(read(whole)[0], abs=0.1) and "damaged audio" in warning


def test_an_ogg_file_that_ends_inside_a_page_is_cut_short(files, read):
    seconds, (warning,) = read(files["ogg"][: len(files["ogg"]) * 3 // 4])
    assert 0.9 < seconds < 2 and "cut short" in warning
