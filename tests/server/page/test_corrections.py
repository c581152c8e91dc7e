"""No correction is lost: to another tab, to another recording, to a reload or to an upgrade."""

import json
import random

import pytest

from support.daemons import COMMAND
from support.page import (
    TRANSCRIPT,
    another_tab,
    answer_with,
    choose,
    click_and_confirm,
    download,
    finish,
    stored,
)

pytestmark = pytest.mark.browser

LINES = ["One.", "Two.", "Three."]
SEGMENTS = [
    {"type": "segment", "start": at, "end": at + 1, "text": f" {text}", "words": [], "tokens": []}
    for at, text in enumerate(LINES)
]
# A tab that is told nothing, as when it acts before the news arrives.
STALE = "BroadcastChannel = class { postMessage() {} };"
# A transcription whose events the test gives, with `emit`.
SLOW_RUN = """
const realFetch = fetch, body = new ReadableStream({
  start(stream) {
    window.emit = (data) => stream.enqueue(new TextEncoder().encode(`data: ${data}\\n\\n`));
  },
});
fetch = async (path, options) =>
  path.endsWith("/transcribe") ? new Response(body) : realFetch(path, options);
"""
FULL_DISK = """() => {
  const { put } = IDBObjectStore.prototype;
  window.isFull = true;
  IDBObjectStore.prototype.put = function (...given) {
    if (isFull) throw new DOMException("", "QuotaExceededError");
    return put.apply(this, given);
  };
}"""
# Writes version 1 of the database as its page did, and keeps it open as that page does.
WRITE_VERSION_1 = """([recordings, bytes]) => new Promise((resolve) => {
  const opening = indexedDB.open("wakeful", 1), names = ["transcripts", "files"];
  opening.onupgradeneeded = () => names.forEach((name) => opening.result.createObjectStore(name));
  opening.onsuccess = () => {
    const transaction = (window.database = opening.result).transaction(names, "readwrite");
    for (const each of recordings) transaction.objectStore("transcripts").put(each, each.id);
    const file = new File([new Uint8Array(bytes)], recordings[0].name);
    transaction.objectStore("files").put(file, recordings[0].id);
    transaction.oncomplete = resolve;
  };
})"""
VERSION_1 = [
    {
        "id": "1790000000000-0.25",
        "name": "whole.flac",
        "segments": SEGMENTS,
        "transcript": TRANSCRIPT | {"untranscribed": [[4, 8, "unclear"]]},
        "advice": "try another model",
    },
    {"id": "1790000000001-0.5", "name": "part.flac", "segments": SEGMENTS[:1], "transcript": None},
]


@pytest.fixture
def tab(page, daemon):
    """It shows a.flac, which has three lines."""
    answer_with(page, "transcribe", [*SEGMENTS, TRANSCRIPT])
    page.goto(daemon.url)
    choose(page, "a.flac", COMMAND)
    finish(page)
    return page


@pytest.fixture
def running(page, daemon):
    """A tab whose transcript has its first line, until `end_run` is called."""
    page.add_init_script(SLOW_RUN)
    page.goto(daemon.url)
    choose(page, "a.flac", COMMAND)
    page.evaluate("(data) => emit(data)", json.dumps(SEGMENTS[0]))
    wait_for_line(page, LINES[0])
    return page


def end_run(tab):
    rest = [*map(json.dumps, [*SEGMENTS[1:], TRANSCRIPT]), "[DONE]"]
    tab.evaluate("(rest) => rest.forEach(emit)", rest)
    tab.locator("#work").wait_for(state="hidden")


def type_in(tab, index, text):
    tab.locator("#transcript p:not(.missed)").nth(index).click()
    tab.click("#correct")
    tab.fill("#corrected", text)


def correct(tab, index, text):
    type_in(tab, index, text)
    tab.press("#corrected", "Enter")


def wait_for_line(tab, text):
    tab.locator("#transcript span", has_text=text).wait_for()


def wait_for_editor(tab, text):
    tab.locator("#corrected").wait_for()
    assert tab.input_value("#corrected") == text


def saved_lines(tab):
    return [segment["text"].strip() for segment in stored(tab, "transcripts")[0]["segments"]]


def test_two_tabs_show_each_others_corrections_files_and_deletions(tab):
    other = another_tab(tab)
    correct(tab, 0, "First.")
    correct(other, 1, "Second.")
    wait_for_line(tab, "Second.")
    wait_for_line(other, "First.")
    assert download(tab, "TXT")[1].split() == ["First.", "Second.", "Three."]
    choose(other, "b.flac", COMMAND)
    tab.locator("#recordings option", has_text="b.flac").wait_for(state="attached")
    click_and_confirm(tab, "#remove")
    other.locator("#recordings option", has_text="a.flac").wait_for(state="detached")


def test_stale_tabs_that_correct_at_random_lose_no_text_without_asking(tab):
    tabs = [another_tab(tab, script=STALE) for _ in range(2)]
    expected, chance, conflicts = list(LINES), random.Random(1), 0
    for step in range(12):
        writer, index, text = chance.choice(tabs), chance.randrange(3), f"Text {step}."
        seen = writer.locator("#transcript span").nth(index).inner_text().strip()
        correct(writer, index, text)
        if seen != expected[index]:
            conflicts += 1
            writer.locator("#correction-note", has_text=expected[index]).wait_for()
            wait_for_editor(writer, text)
            writer.press("#corrected", "Enter")  # the question is dismissed
            assert saved_lines(writer) == expected
            click_and_confirm(writer, "#correction button:text('Save')")
        expected[index] = text
        writer.wait_for_function("() => !localStorage.length")
        assert saved_lines(writer) == expected
    assert 0 < conflicts < 12


def test_a_stale_tab_cannot_make_a_finished_transcript_partial(running):
    stale = another_tab(running, script=STALE)
    stale.locator("#file-status", has_text="Incomplete").wait_for()
    end_run(running)
    correct(stale, 0, "First.")
    assert saved_lines(stale) == ["First.", *LINES[1:]]
    assert stored(stale, "transcripts")[0]["transcript"] == TRANSCRIPT


def test_a_run_does_not_undo_a_correction_from_another_tab(running):
    stale = another_tab(running, script=STALE)
    correct(stale, 0, "First.")
    assert saved_lines(stale) == ["First."]
    end_run(running)
    assert saved_lines(running) == ["First.", *LINES[1:]]


def test_a_stale_tab_cannot_bring_a_deleted_transcript_back_and_keeps_what_was_typed(tab):
    stale = another_tab(tab, script=STALE)
    type_in(stale, 0, "Too late.")
    click_and_confirm(tab, "#remove")
    assert stored(tab, "transcripts") == []
    stale.press("#corrected", "Enter")
    for _ in range(2):
        stale.locator("#correction-note", has_text="a.flac has been deleted").wait_for()
        wait_for_editor(stale, "Too late.")
        stale.reload()
    stale.click("#discard")
    assert stored(stale, "transcripts") == stored(stale, "files") == []
    tab.locator("#corrected").wait_for(state="hidden")
    assert stale.evaluate("localStorage.length") == 0


def test_a_transcript_that_is_deleted_as_it_runs_stays_deleted(running):
    stale = another_tab(running, script=STALE)
    click_and_confirm(stale, "#remove")
    assert stored(stale, "transcripts") == []
    end_run(running)
    assert stored(running, "transcripts") == stored(running, "files") == []


def test_typed_text_outlives_a_new_file_a_switch_a_reload_and_its_tab(tab):
    type_in(tab, 1, "Half a thou")
    choose(tab, "b.flac", COMMAND)
    tab.locator("#recordings option", has_text="b.flac").wait_for(state="attached")
    finish(tab)
    wait_for_editor(tab, "Half a thou")
    tab.select_option("#recordings", label="b.flac")
    correct(tab, 0, "Of another file.")
    tab.select_option("#recordings", label="a.flac (being corrected)")
    wait_for_editor(tab, "Half a thou")
    tab.reload()
    wait_for_editor(tab, "Half a thou")
    tab.fill("#corrected", "Half a thought.")
    context, url = tab.context, tab.url
    tab.close()

    (later := context.new_page()).goto(url)
    later.select_option("#recordings", label="a.flac (being corrected)")
    later.press("#corrected", "Enter")
    later.wait_for_function("() => !localStorage.length")
    assert saved_lines(later) == ["One.", "Half a thought.", "Three."]


def test_two_tabs_that_type_in_one_line_keep_both_texts(tab):
    type_in(tab, 0, "Mine.")
    other = another_tab(tab)
    wait_for_editor(other, "Mine.")
    other.fill("#corrected", "Theirs.")
    other.press("#corrected", "Enter")
    tab.locator("#correction-note", has_text="Theirs.").wait_for()
    tab.reload()
    wait_for_editor(tab, "Mine.")
    wait_for_line(tab, "Theirs.")


def test_a_correction_that_cannot_be_stored_is_reported_and_stored_later(tab):
    tab.evaluate(FULL_DISK)
    correct(tab, 0, "First.")
    tab.locator("#storage-error", has_text="cannot keep").wait_for()
    assert "First." in download(tab, "TXT")[1] and saved_lines(tab) == LINES
    tab.evaluate("isFull = false")
    tab.locator("#storage-error").wait_for(state="hidden")
    assert saved_lines(tab) == ["First.", *LINES[1:]]


@pytest.mark.parametrize("is_held_open", [False, True])
def test_version_1_of_the_database_opens_whole(page, daemon, is_held_open):
    old = another_tab(page, f"{daemon.url}/health")
    old.evaluate(WRITE_VERSION_1, [VERSION_1, list(COMMAND)])
    if not is_held_open:
        old.close()
    page.goto(daemon.url)
    if is_held_open:
        page.locator("#blocked").wait_for()
        choose(page, "meanwhile.flac", COMMAND)
        finish(page)
        old.close()

    page.select_option("#recordings", label="part.flac (incomplete)")
    page.select_option("#recordings", label="whole.flac")
    page.wait_for_function("() => document.querySelector('video').duration > 1")
    assert "try another model" in page.inner_text("#file-status")
    assert "Until 0:08" in page.inner_text("#transcript .missed")
    assert download(page, "TXT")[1].split() == LINES
    records = stored(page, "transcripts")
    assert records[:2] == VERSION_1 and page.locator("#blocked").is_hidden()
    assert [bool(record["transcript"]) for record in records[2:]] == [True] * is_held_open
