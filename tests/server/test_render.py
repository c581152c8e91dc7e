"""The route that writes the page's downloads."""

import json

import pytest

pytestmark = pytest.mark.whole

SEGMENT = {"type": "segment", "start": 1, "end": 2, "text": " Hi.", "words": [], "tokens": []}
END = {"type": "transcript", "language": "en", "duration": 2, "processing_time": 1}
END |= {"devices": [], "untranscribed": [], "warnings": []}


def render(daemon, events, format="srt", style="broadcast"):
    file = "\n".join(map(json.dumps, events)).encode()
    fields = {"format": format, "subtitle_style": style}
    return daemon.http.post("/wakeful/render", data=fields, files={"file": file})


def test_it_writes_a_format(daemon):
    assert render(daemon, [SEGMENT, END]).text == "1\n00:00:01,000 --> 00:00:02,500\nHi.\n\n"
    assert render(daemon, [SEGMENT, END], "doc").status_code == 400
    assert render(daemon, [SEGMENT, END], style="cinema").status_code == 400


@pytest.mark.parametrize("format", ["md", "srt", "json"])
def test_no_field_of_any_type_is_an_internal_error(daemon, format):
    for events in ([], [SEGMENT], [[]], [{}], [{"type": "other"}]):
        assert render(daemon, events, format).status_code == 400
    for name in [*SEGMENT, "language", "channel"]:
        for value in (None, "x", -1, 1e308, [1], {"a": 1}):
            assert render(daemon, [SEGMENT | {name: value}, END], format).status_code in (200, 400)
