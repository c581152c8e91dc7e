"""Speakers on the page, and the names that the user gives them."""

import json

import pytest

from benchmarks.serving import RunningDaemon
from support import scripted_diarizer
from support.daemons import COMMAND, as_wav, eventually
from support.page import TRANSCRIPT, another_tab, answer_with, choose, download, finish, stored
from support.scripted_diarizer import DIALOGUE, in_turn

pytestmark = pytest.mark.browser

SEGMENT = {"type": "segment", "start": 1, "end": 2, "text": " Hi.", "words": [], "tokens": []}


@pytest.fixture(scope="module")
def daemon():
    with RunningDaemon("--model", "tiny", setup=scripted_diarizer.daemon_setup()) as running:
        yield running


def names(page):
    return in_turn(page.locator("#transcript b").all_inner_texts())


def field(page, label):
    return page.get_by_role("textbox", name=label)


def test_a_name_reaches_the_lines_other_tabs_and_downloads(page, daemon):
    name = "<i>Ann</i> -->"
    page.goto(daemon.url)
    page.get_by_label("Label the speakers").check()
    page.get_by_label("How many").select_option("3")
    choose(page, "board meeting.wav", as_wav(DIALOGUE))
    finish(page)
    assert names(page) == ["Speaker 1", "Speaker 2", "Speaker 3", "Speaker 1"]
    tab = another_tab(page)
    field(page, "Speaker 1").press_sequentially(name)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type(name)  # which joins the third to the first
    assert names(page) == [name, "Speaker 2", name]
    assert page.inner_text("#renamed") == f"Speaker 1 is shown as {name}."
    eventually(lambda: names(tab) == names(page))
    assert field(tab, "Speaker 3").input_value() == name

    page.locator("#transcript p").first.press("F2")
    page.fill("#corrected", "New words.")
    page.press("#corrected", "Enter")
    assert download(page, "TXT")[1].startswith(f"{name}: New words.\nSpeaker 2: ")
    first, *_ = json.loads(download(page, "JSON")[1])["segments"]
    assert {word["speaker"] for word in first["words"]} == {name}
    rows = [line.split() for line in download(page, "RTTM")[1].splitlines()]
    assert (rows[0][1], rows[0][7], len(rows)) == ("board_meeting", "<i>Ann</i>_-->", 4)

    page.reload()
    field(page, "Speaker 3").fill(" ")
    assert names(page) == [name, "Speaker 2", "Speaker 3", name]

    page.locator("#transcript p").last.click()
    assert page.input_value("#line-speaker") == "Speaker 1"
    page.select_option("#line-speaker", label="Speaker 3")
    assert names(page) == [name, "Speaker 2", "Speaker 3"]
    *_, last = json.loads(download(page, "JSON")[1])["segments"]
    assert {said["speaker"] for said in (last, *last["words"])} == {"Speaker 3"}


def test_a_transcript_without_speakers_offers_nothing_for_them(page, daemon):
    page.goto(daemon.url)
    answer_with(page, "transcribe", [SEGMENT, TRANSCRIPT])
    choose(page, "note.flac", COMMAND)
    finish(page)
    assert page.locator("#speakers").is_hidden() and page.get_by_text("RTTM").is_hidden()
    assert download(page, "TXT") == ("note.txt", "Hi.\n")


@pytest.mark.parametrize(("labelled", "expected"), [(0, []), (1, []), (2, ["Speaker 1"])])
def test_work_that_ends_early_keeps_all_its_text(page, daemon, labelled, expected):
    events = [SEGMENT | {"type": "unlabelled"}] * 2 + [
        SEGMENT | {"speaker": "Speaker 1"}
    ] * labelled
    page.goto(daemon.url)
    answer_with(page, "transcribe", [*events, {"error": {"message": "It has failed."}}])
    choose(page, "note.flac", COMMAND)
    page.locator("#file-status", has_text="Incomplete").wait_for()
    assert names(page) == expected and download(page, "TXT")[1].count("Hi.") == 2
    eventually(lambda: len(stored(page, "transcripts")[0]["segments"]) == 2)


# Has /wakeful/transcribe give each event that is passed to `send`, until that is given null.
EVENTS_ON_DEMAND = """
const real = fetch;
const body = new ReadableStream({ start(stream) {
  const line = (event) => `data: ${event ? JSON.stringify(event) : "[DONE]"}\\n\\n`;
  window.send = (event) => stream.enqueue(new TextEncoder().encode(line(event)));
} });
window.fetch = async (path, more) =>
  (path.endsWith("/transcribe") ? new Response(body) : real(path, more));
"""


def test_text_is_shown_and_kept_before_its_labels_and_so_is_a_correction(page, daemon):
    page.add_init_script(EVENTS_ON_DEMAND)
    page.goto(daemon.url)
    choose(page, "note.flac", COMMAND)
    page.evaluate("send", SEGMENT | {"type": "unlabelled", "text": " Hi. Ho."})
    page.locator("#transcript p", has_text="Hi. Ho.").press("F2")
    page.fill("#corrected", "High. Ho.")
    page.press("#corrected", "Enter")
    tab = another_tab(page)
    tab.get_by_text("High. Ho.").wait_for()
    second = SEGMENT | {"start": 2, "text": " Ho.", "speaker": "Speaker 2"}
    for event in (SEGMENT | {"speaker": "Speaker 1"}, second, TRANSCRIPT, None):
        page.evaluate("send", event)
    finish(page)
    eventually(lambda: names(tab) == names(page) == ["Speaker 1", "Speaker 2"])
    assert page.locator("#transcript span").all_text_contents() == [" Hi.", " Ho."]
    assert page.locator("#transcript p:focus").count() == 1
    page.select_option("#recordings", index=1)
    assert download(page, "TXT")[1] == "High. Ho.\n"
