"""The page when the daemon goes, lags or is full, and when its user is impatient."""

import pytest

from benchmarks.serving import RunningDaemon
from support.daemons import COMMAND
from support.language_checkpoints import SMOL
from support.media import TEXTS
from support.page import ask, choose, choose_long, download

pytestmark = pytest.mark.browser

NOTE_TRACKS = """
window.tracks = [];
const { getUserMedia } = MediaDevices.prototype;
MediaDevices.prototype.getUserMedia = async function (wanted) {
  const stream = await getUserMedia.call(this, wanted);
  tracks.push(...stream.getTracks());
  return stream;
};
"""
IS_RECORDING = "tracks.some((track) => track.readyState === 'live')"
ESSAY = "Write a long essay about the history of Paris."
# In the page, so that the answer cannot end between the steps. It gives the log's position.
SCROLL_UP_AND_STOP = """async () => {
  const log = document.getElementById("messages");
  async function growth() {
    const length = log.textContent.length + 60;
    while (log.textContent.length < length) await new Promise((next) => setTimeout(next, 5));
  }
  await growth();
  const followed = log.scrollHeight - log.scrollTop - log.clientHeight < 8 && log.scrollTop > 0;
  log.scrollTop = 0;
  await growth();
  document.getElementById("stop").click();
  return [followed, log.scrollTop];
}"""


def test_the_daemon_goes_and_returns(page, caller, tmp_path):
    flags = "--model", "tiny", "--llm", caller
    page.set_viewport_size({"width": 380, "height": 600})
    page.add_init_script(NOTE_TRACKS)
    with RunningDaemon(*flags) as daemon:
        page.goto(daemon.url)
        page.click("#microphone")
        page.wait_for_function(f"() => {IS_RECORDING}")
        choose_long(page, tmp_path)
        page.locator("#transcript p").first.wait_for()
        daemon.child.kill()
    page.locator("#captions-error", has_text="closed").wait_for()
    assert not page.evaluate(IS_RECORDING)
    for name, panel in (("microphone", "captions"), ("talk", "talk")):
        page.click(f"#{name}")
        page.locator(f"#{panel}-error", has_text="not answering").wait_for()
        assert not page.evaluate(IS_RECORDING) and "Start" in page.inner_text(f"#{name}")

    ask(page, "Are you there?")
    page.locator("#chat-error", has_text="not answering").wait_for()
    assert page.input_value("#question") == "Are you there?"
    page.locator("#offline").wait_for()
    assert page.evaluate("scrollY") > 0 <= page.locator("#offline").bounding_box()["y"]
    assert not page.locator("#models li").count()
    choose(page, "waits.flac", COMMAND)

    with RunningDaemon(*flags, "--port", daemon.port):
        page.locator("#transcript", has_text=TEXTS["command"]).wait_for()
        assert page.locator("#offline").is_hidden() and page.locator("#models li").count() == 2
        page.click("#send")
        page.locator("#messages small", has_text="on cpu").wait_for()
        page.select_option("#recordings", label="long.wav (incomplete)")
        assert "Incomplete" in page.inner_text("#file-status")
        assert download(page, "SRT")[0] == "long.partial.srt"


def test_the_last_words_come_however_far_behind_the_daemon_is(page, daemon):
    page.goto(daemon.url)
    page.focus("#microphone")
    page.keyboard.press("Enter")
    page.get_by_text("Stop the microphone").wait_for()
    assert page.evaluate("document.activeElement.id") == "microphone"
    daemon.process.suspend()
    try:
        page.wait_for_timeout(4000)
        page.keyboard.press("Enter")
        page.wait_for_timeout(5500)
        assert "last words" in page.inner_text("#captions-status")
    finally:
        daemon.process.resume()
    page.locator("#captions span:first-child", has_text="kitchen").wait_for()
    page.locator("#captions-status:empty").wait_for(state="attached")


def test_a_question_during_an_answer_is_sent_and_a_stopped_answer_says_so(page, daemon):
    page.goto(daemon.url)
    page.select_option("#chat-model", SMOL)
    page.evaluate("document.getElementById('messages').style.maxHeight = '5rem'")
    page.fill("#question", "What is the capital of France? Be brief.")
    page.dblclick("#send")
    ask(page, ESSAY)
    page.locator("#messages p", has_text="Paris").locator("small", has_text="on cpu").wait_for()
    assert page.locator("#messages .user").count() == 2

    assert page.evaluate(SCROLL_UP_AND_STOP) == [True, 0]
    page.locator("#messages small", has_text="Stopped").wait_for()
