"""The page's recordings: keeping, playing, correcting and downloading them."""

import json
import os
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from support.daemons import COMMAND, as_wav
from support.media import TEXTS, load_clip, write_audio
from support.page import (
    TRANSCRIPT,
    answer_with,
    choose,
    choose_long,
    download,
    drop,
    finish,
    speech,
    stored,
)
from support.speech import join

pytestmark = pytest.mark.browser
SAID = TEXTS["command"]


@pytest.fixture
def page(page, daemon):
    page.goto(daemon.url)
    page.locator("#language option", has_text="German").wait_for(state="attached")
    return page


def test_a_transcript_outlives_a_reload_and_a_refused_file_until_it_is_deleted(page):
    choose(page, "kitchen.flac", COMMAND)
    finish(page)
    page.reload()
    choose(page, "notes.txt", b"not sound")
    page.locator("#recording-error", has_text="cannot read notes.txt").wait_for()
    assert SAID in page.inner_text("#transcript")
    assert page.locator("#recordings option").all_inner_texts() == ["kitchen.flac"]
    page.wait_for_function("() => document.querySelector('video').duration > 1")
    assert download(page, "TXT") == ("kitchen.txt", f"{SAID}\n")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#remove")
    page.locator("#result").wait_for(state="hidden")
    assert stored(page, "transcripts") == stored(page, "files") == []


def test_two_dropped_files_are_both_transcribed(page):
    drop(page, {"a.flac": COMMAND, "b.wav": as_wav(join("thanks"))})
    page.locator("#recordings option", has_text="b.wav").wait_for(state="attached")
    finish(page)
    assert SAID in page.inner_text("#transcript")
    page.select_option("#recordings", label="b.wav")
    assert TEXTS["thanks"] in page.inner_text("#transcript")


def test_progress_moves_and_cancel_ends_the_work(page, tmp_path):
    page.evaluate("""() => {
      window.seen = [];
      const bar = document.querySelector("progress");
      new MutationObserver(() => seen.push(bar.value)).observe(bar, { attributes: true });
    }""")
    choose(page, "three minutes.wav", speech(5))
    finish(page)
    seen = page.evaluate("seen")
    assert seen == sorted(seen) and max(b - a for a, b in pairwise([0, *seen, 1])) < 0.2

    choose_long(page, tmp_path)
    page.locator("#file-status", has_text="Transcribing").wait_for()
    page.click("#cancel")
    page.locator("#file-status", has_text="Incomplete").wait_for()
    assert page.locator("#work").is_hidden() and not page.locator(".error:visible").count()


@pytest.mark.parametrize(("button", "others"), [("cancel", ["a", "b"]), ("cancel-all", [])])
def test_cancel_ends_only_the_running_file(page, tmp_path, button, others):
    choose_long(page, tmp_path)
    drop(page, {"a": COMMAND, "b": COMMAND})
    page.locator("#file-status", has_text="Transcribing").wait_for()
    page.click(f"#{button}")
    page.locator("#work").wait_for(state="hidden")
    listed = page.locator("#recordings option").all_inner_texts()
    assert listed == ["long.wav (incomplete)", *others]
    assert page.evaluate("document.activeElement.id") == "file"


def test_a_language_is_chosen_by_name_and_translated(page, corpus):
    manifest = map(json.loads, (corpus / "multilingual/manifest.jsonl").read_text().splitlines())
    german = next(entry["audio"] for entry in manifest if entry["language"] == "de")
    page.select_option("#language", label="German")
    page.check("#translate")
    page.set_input_files("#file", corpus / "multilingual" / german)
    finish(page)
    assert "German" in page.inner_text("#file-status")
    assert {"the", "and", "of", "to"} & set(page.inner_text("#transcript").split())


def test_a_file_that_the_browser_cannot_play_gets_a_plain_note(page, tmp_path):
    page.set_input_files("#file", write_audio(tmp_path / "a.aiff", load_clip("command")))
    finish(page)
    page.get_by_text(SAID).click()
    page.locator("#player-note", has_text="cannot play").wait_for()
    assert page.locator("video").is_hidden() and not page.locator(".error:visible").count()


def write_video(path, samples):
    with av.open(str(path), "w") as file:
        video, audio = file.add_stream("vp8", 5), file.add_stream("libopus", 48_000, layout="mono")
        video.width, video.height = 160, 96
        picture = np.full((96, 160, 3), 90, np.uint8)
        for _ in range(len(samples) // 3200):
            file.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = 16_000
        file.mux([*audio.encode(frame), *audio.encode(None), *video.encode(None)])
    return path


def test_a_video_shows_its_picture_and_its_corrected_subtitles(page, tmp_path):
    page.set_input_files("#file", write_video(tmp_path / "film.webm", load_clip("command")))
    finish(page)
    shown = "word => document.querySelector('video').textTracks[0]?.cues?.[0]?.text.includes(word)"
    page.wait_for_function(shown, arg="kitchen")
    assert page.locator("video").bounding_box()["height"] > 100
    page.click("#correct")
    page.fill("#corrected", SAID.replace("kitchen", "hall"))
    page.get_by_text("Save").click()
    page.wait_for_function(shown, arg="hall")


def test_a_correction_by_keyboard_keeps_the_other_words_times_and_reaches_every_format(page):
    choose(page, "a.flac", COMMAND)
    finish(page)
    before = json.loads(download(page, "JSON")[1])["segments"][0]["words"]
    page.focus("#transcript p")
    page.keyboard.press("F2")
    page.fill("#corrected", SAID.replace("lights", "<b>lamps</b>"))
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent").endswith(
        "<b>lamps</b> in the kitchen."
    )
    page.reload()
    after = json.loads(download(page, "JSON")[1])["segments"][0]["words"]
    assert [(w["start"], w["end"]) for w in after] == [(w["start"], w["end"]) for w in before]
    assert all("lamps" in download(page, name)[1] for name in ("TXT", "SRT", "VTT", "TSV"))
    assert download(page, "MD")[1].startswith("**0:00** Please turn off the \\<b\\>lamps")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("one two three", [(" one", 0, 1), (" two", 1, 2), (" three", 2, 3)]),
        ("one twos three", [(" one", 0, 1), (" twos", 1, 2), (" three", 2, 3)]),
        ("one three", [(" one", 0, 1), (" three", 2, 3)]),
        ("one and two three", [(" one and", 0, 1), (" two", 1, 2), (" three", 2, 3)]),
        ("so one two three", [(" so one", 0, 1), (" two", 1, 2), (" three", 2, 3)]),
        ("all  new", [(" all new", 0, 3)]),
        (" ", []),
    ],
)
def test_corrected_words(page, typed, expected):
    words = [
        {"word": f" {w}", "start": i, "end": i + 1} for i, w in enumerate(["one", "two", "three"])
    ]
    run = "async (given) => (await import('/page/corrections.js')).corrected(...given)"
    found = page.evaluate(run, [{"text": " one two three", "words": words}, typed])
    assert [(w["word"], w["start"], w["end"]) for w in found["words"]] == expected


def scripted(page, **more):
    """Answers any file with one doubtful word, one stretch that gave no text, and advice."""
    words = [(" Sure", 0.9), (" maybe.", 0.2)]
    words = [{"word": w, "start": 0, "end": 1, "probability": p} for w, p in words]
    segment = {"type": "segment", "start": 0, "end": 1, "text": " Sure maybe.", "words": words}
    events = [
        segment | more,
        TRANSCRIPT | {"untranscribed": [[3, 8, "no_text"]]},
        {"type": "advice", "message": "try another model"},
    ]
    answer_with(page, "transcribe", events)


def test_doubtful_words_missed_stretches_and_advice_are_shown(page):
    scripted(page)
    choose(page, "a.flac", COMMAND)
    finish(page)
    assert page.locator("#transcript mark").all_inner_texts() == ["maybe."]
    assert "Until 0:08, a voice gave no text" in page.inner_text("#transcript .missed")
    assert "try another model" in page.inner_text("#file-status")


def test_text_can_be_selected_and_the_transcript_is_one_tab_stop(page):
    choose(page, "a.wav", speech(pause=2.5))
    finish(page)
    box = page.locator("#transcript span").first.bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + 150, box["y"] + 10, steps=4)
    page.mouse.up()
    assert len(page.evaluate("getSelection().toString()")) > 10
    assert page.evaluate("document.querySelector('video').paused")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.evaluate("document.querySelector('video').currentTime") > 3
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "correct"


def test_the_view_follows_the_player_unless_the_reader_has_scrolled_away(page):
    choose(page, "a.wav", speech(3, pause=2.5))
    finish(page)
    play = """async (row) => {
      const box = document.getElementById("transcript"), line = box.children[row];
      const [minutes, seconds] = line.firstChild.textContent.split(":").map(Number);
      document.querySelector("video").currentTime = 60 * minutes + seconds + 1;
      while (!line.classList.contains("now")) await new Promise((next) => setTimeout(next, 20));
      return box.scrollTop;
    }"""
    assert page.evaluate(play, 0) == 0 < page.evaluate(play, 14)
    page.evaluate("document.getElementById('transcript').scrollTop = 0")
    assert page.evaluate(play, 15) == 0


@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (360, "dark")])
def test_axe_finds_nothing_serious(page, width, scheme):
    if not (axe := os.environ.get("WAKEFUL_AXE")):
        reason = "WAKEFUL_AXE does not name axe-core's axe.min.js"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    scripted(page, speaker="Speaker 1")
    choose(page, "a very long name " * 5 + ".flac", COMMAND)
    finish(page)
    page.get_by_text("Sure").click()
    page.click("#correct")
    page.evaluate("""() => document.querySelectorAll("[hidden]").forEach((part) => {
      part.hidden = false;
      if (part.matches(".error")) part.textContent ||= "An error.";
    })""")
    page.evaluate("document.getElementById('work-status').textContent = 'a.flac'")
    page.evaluate(Path(axe).read_text("utf-8"))
    found = page.evaluate("axe.run()")
    assert len(found["passes"]) > 20
    serious = [v for v in found["violations"] if v["impact"] in ("serious", "critical")]
    assert [(v["id"], [node["target"] for node in v["nodes"]]) for v in serious] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
