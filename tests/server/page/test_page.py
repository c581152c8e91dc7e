"""The daemon's page, in headless Chromium. WAKEFUL_SCREENSHOTS names a folder for pictures."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.serving import RunningDaemon
from support.daemons import TONE, as_wav
from support.language_checkpoints import SMOL, write_scripted
from support.media import CLIPS, TEXTS
from support.page import drop
from support.speech import SENTENCES, join
from wakeful import defaults

pytestmark = pytest.mark.browser


# Notes each piece of sound that the page plays: its start and its length in samples, and its peak.
NOTE_SOUND = """
window.played = [];
window.silenced = 0;
const { start, stop } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (when) {
  const { length, sampleRate } = this.buffer;
  played.push([Math.round(when * sampleRate), length, Math.max(...this.buffer.getChannelData(0))]);
  start.call(this, when);
};
AudioBufferSourceNode.prototype.stop = function () { silenced ||= played.length; stop.call(this); };
"""


@pytest.fixture
def shown(request):
    """A picture shows the default models, and no temporary folder's name."""
    if not os.environ.get("WAKEFUL_SCREENSHOTS"):
        yield request.getfixturevalue("daemon")
        return
    with RunningDaemon("--llm", SMOL, "--heavy-llm", defaults.LANGUAGE_MODEL) as daemon:
        yield daemon


def picture(page, name):
    if folder := os.environ.get("WAKEFUL_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_a_file_the_microphone_and_a_chat(page, shown):
    page.goto(shown.url)
    page.locator("#models li", has_text=f"{SMOL} on cpu").wait_for()
    audio = as_wav(join(*(part for name in SENTENCES[:4] for part in (name, 2.5))))
    page.set_input_files("#file", {"name": "notes.wav", "mimeType": "audio/wav", "buffer": audio})
    page.locator("#file-status", has_text="real time").wait_for()
    with page.expect_download() as download:
        page.get_by_text("SRT").click()
    assert download.value.suggested_filename == "notes.srt"
    assert TEXTS[SENTENCES[0]] in " ".join(download.value.path().read_text().split())
    page.get_by_text("Our teacher").click()
    page.locator(".now", has_text="under the table").wait_for()  # as the player gets there
    page.evaluate("document.querySelector('video').pause()")

    page.select_option("#chat-model", SMOL)
    page.fill("#question", "What is the capital of France? Be brief.")
    page.click("#send")
    page.locator("#messages p", has_text="Paris").locator("small").wait_for()

    page.click("#microphone")
    page.locator("#captions p span:first-child", has_text="lights in the kitchen").wait_for()
    page.locator("#captions .tentative", has_text="market").wait_for()
    picture(page, "page")
    page.click("#microphone")
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme="dark")
    picture(page, "narrow")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert not page.locator(".error:visible").count()


def test_it_asks_for_the_key_and_shows_errors_and_names_as_text(page):
    with RunningDaemon("--model", "tiny", "--api-key", "secret") as daemon:
        page.goto(daemon.url)
        for given, answer in (("s€cret", "ASCII"), ("other", "wrong")):
            page.fill("#key", given)
            page.get_by_text("Use it").click()
            page.locator("#key-error", has_text=answer).wait_for()
        page.reload()
        page.fill("#key", "secret")
        page.get_by_text("Use it").click()
        drop(page, {"<i>a.wav": b"x"})
        page.locator("#recording-error", has_text="cannot read <i>a.wav:").wait_for()
        page.set_input_files("#file", CLIPS / "command.flac")
        page.get_by_text(TEXTS["command"]).wait_for()
        assert page.locator("#chat").is_hidden() and page.locator("#key-form").is_hidden()
        assert page.locator("#talk").is_disabled() and "--llm" in page.inner_text("#talk-status")


@pytest.mark.parametrize("microphone", [join(1.0, "command", 9.0, "sentence-00", 30.0)], ids=[""])
def test_the_talk_button_plays_an_answer_until_it_is_interrupted(page, tmp_path):
    rest = " and so on," * 20
    teller = write_scripted(tmp_path / "teller", "Once <b>upon</b> a time,", rest, " the end.")
    with RunningDaemon("--model", "tiny", "--llm", teller, "--voice", "tone", setup=TONE) as daemon:
        page.add_init_script(NOTE_SOUND)
        page.goto(daemon.url)
        page.click("#talk")
        page.locator("#turns .user", has_text="lights in the kitchen").wait_for()
        page.locator("#turns p", has_text="<b>upon</b>").wait_for()
        heard = page.locator("#turns .interrupted").first.inner_text()
        assert heard.startswith("Once") and "the end" not in heard
        page.locator("#turns .user", has_text="market").wait_for()
        starts, lengths, peaks = np.transpose(page.evaluate("played.slice(0, silenced)"))
        assert sum(lengths) > 60 * 24_000 and list(np.diff(starts)) == list(lengths[:-1])
        assert np.median(peaks) == pytest.approx(0.5, rel=0.02)
        page.click("#talk")
        assert page.inner_text("#talk") == "Start talking"
        assert not page.locator(".error:visible").count()


def test_with_no_voice_the_talk_button_says_so_and_answers_in_text(page, daemon):
    page.goto(daemon.url)
    page.click("#talk")
    page.locator("#talk-status", has_text="--voice").wait_for()
    page.locator("#turns .user + p:not(.user)").first.wait_for()
