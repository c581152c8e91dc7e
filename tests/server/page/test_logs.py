"""Captions, talk and chat stay until they are cleared, and the model knows what is on screen."""

import json

import pytest

from benchmarks.serving import RunningDaemon
from support.language_checkpoints import SMOL, write_scripted
from support.page import another_tab, answer_with, ask, click_and_confirm, stored
from support.speech import join

pytestmark = pytest.mark.browser

ANSWER = "Very well."
SUMMARY = {"type": "summary", "model": "m", "devices": ["cpu"], "dropped_messages": []}
# Stops in the middle of a turn, 1.5 s after the daemon has noticed it.
STOP_WHILE_SPEAKING = """
WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    const stop = () => document.getElementById("talk").click();
    this.addEventListener("message", ({ data }) => {
      if (data.includes("speech_started")) setTimeout(stop, 1500);
    });
  }
};
"""
FILL_TALK = """(texts) => new Promise((resolve) => {
  indexedDB.open("wakeful").onsuccess = ({ target: { result: database } }) => {
    const transaction = database.transaction("talk", "readwrite");
    texts.forEach((text, at) => {
      const id = `${1000000000000 + at}-0`, role = at % 2 ? "assistant" : "user";
      transaction.objectStore("talk").put({ id, role, text }, id);
    });
    transaction.oncomplete = resolve;
  };
})"""


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    return "--model", "tiny", "--llm", write_scripted(tmp_path_factory.mktemp("agreer"), ANSWER)


@pytest.fixture(scope="module")
def agreeing(flags):
    with RunningDaemon(*flags) as daemon:
        yield daemon


def events_of(page):
    """A list that gains each Realtime event that the page is sent."""
    events = []
    page.on(
        "websocket",
        lambda socket: socket.on("framereceived", lambda data: events.append(json.loads(data))),
    )
    return events


def recreated(events):
    items = [event["item"] for event in events if event["type"] == "conversation.item.added"]
    parts = [(item["role"], part) for item in items for part in item["content"]]
    return [(role, part["text"]) for role, part in parts if "text" in part]


def downloaded(page, name):
    with page.expect_download() as found:
        page.click(f"#{name}-download")
    assert found.value.suggested_filename == f"{name}.txt"
    return found.value.path().read_text()


def copied(page, name):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click(f"#{name}-copy")
    return page.evaluate("navigator.clipboard.readText()")


def chat(page, question):
    """Asks, and waits for the answer's end. Returns the texts of the messages that were sent."""
    with page.expect_request("**/wakeful/chat") as sent:
        ask(page, question)
    page.locator("#messages p:last-child small", has_text="on cpu").wait_for()
    return [message["content"] for message in sent.value.post_data_json["messages"]]


@pytest.mark.parametrize("microphone", [join(1.0, "command", 60.0)], ids=[""])
def test_talk_outlives_a_stop_a_restart_and_a_reload_and_the_model_knows_it(page, flags):
    events = events_of(page)

    def talk(count):
        """Returns the length of the prompt of the answer."""
        events.clear()
        earlier = [(line["role"], line["text"]) for line in stored(page, "talk")]
        page.click("#talk")
        page.locator("#turns p:not(.user)", has_text=ANSWER).nth(count - 1).wait_for()
        while not (done := [e for e in events if e["type"] == "response.done"]):
            page.wait_for_timeout(20)
        assert recreated(events) == earlier and len(earlier) == 2 * (count - 1)
        return done[0]["response"]["usage"]["input_tokens"]

    with RunningDaemon(*flags) as daemon:
        page.goto(daemon.url)
        first = talk(1)
        page.click("#talk")
        second = talk(2)
        daemon.child.kill()
    page.locator("#talk-error", has_text="closed").wait_for()
    with RunningDaemon(*flags, "--port", daemon.port):
        third = talk(3)
        page.reload()
        assert first < second < third < talk(4)
        text = downloaded(page, "talk")
        assert text.count(f"kitchen.\nAssistant: {ANSWER}\n") == 4 and copied(page, "talk") == text
        click_and_confirm(page, "#talk-clear")
        page.get_by_text("Start talking").wait_for()
        assert talk(1) < second


def test_a_talk_beyond_the_daemons_limits_is_given_within_them(page, agreeing):
    page.goto(agreeing.url)
    texts = [f"Line {at}." for at in range(300)] + ["語" * 70_000, "Yes."]
    page.evaluate(FILL_TALK, texts)
    events = events_of(page)
    page.reload()
    page.click("#talk")
    page.locator("#turns p", has_text=ANSWER).first.wait_for()
    given = [text for _, text in recreated(events)]
    assert len(given) == 256 and "".join(texts).endswith("".join(given))
    assert not page.locator(".error:visible").count()


@pytest.mark.parametrize("microphone", [join(1.0, "sentence-00", 30.0)], ids=[""])
def test_stopping_talk_keeps_the_last_words(page, agreeing):
    page.add_init_script(STOP_WHILE_SPEAKING)
    page.goto(agreeing.url)
    page.click("#talk")
    page.locator("#turns .user").wait_for()
    page.locator("#talk-status:empty").wait_for(state="attached")
    assert page.inner_text("#talk") == "Start talking" and page.locator("#turns p").count() == 1
    assert len(page.inner_text("#turns").split()) >= 3
    assert not page.locator(".error:visible").count()


@pytest.mark.parametrize("microphone", [join(1.0, "command", 60.0)], ids=[""])
def test_captions_of_two_tabs_stay_until_they_are_cleared(page, agreeing):
    page.goto(agreeing.url)
    other = another_tab(page)
    for count, tab in enumerate((page, other, page)):
        tab.click("#microphone")
        tab.locator("#captions span:first-child", has_text="kitchen").nth(count).wait_for()
        tab.click("#microphone")
        tab.locator("#captions-status:empty").wait_for(state="attached")
    page.reload()
    page.locator("#captions p").nth(2).wait_for()
    page.click("#captions-clear")  # the question is dismissed
    text = downloaded(page, "captions")
    assert text.count("kitchen") == 3 and copied(other, "captions") == text
    click_and_confirm(other, "#captions-clear")
    page.locator("#captions:empty").wait_for()
    assert stored(page, "captions") == []


def test_a_chat_outlives_a_reload_and_is_shared_by_tabs_until_it_is_cleared(page, agreeing):
    page.goto(agreeing.url)
    other = another_tab(page)
    chat(page, "One")
    other.locator("#messages small", has_text="on cpu").wait_for()
    assert chat(other, "Two") == ["One", ANSWER, "Two"]
    page.reload()
    assert chat(page, "Three") == ["One", ANSWER, "Two", ANSWER, "Three"]
    expected = "".join(f"You: {asked}\nAssistant: {ANSWER}\n" for asked in ("One", "Two", "Three"))
    assert downloaded(page, "chat") == copied(page, "chat") == expected
    click_and_confirm(page, "#chat-clear")
    other.locator("#messages:empty").wait_for()
    assert chat(other, "Four") == ["Four"]


def test_a_question_whose_answer_a_reload_cuts_off_stays(page, agreeing):
    page.route("**/wakeful/chat", lambda route: None)
    page.goto(agreeing.url)
    ask(page, "Well?")
    assert len(stored(page, "chat")) == 2
    page.reload()
    page.locator("#messages small", has_text="Unfinished").wait_for()
    assert page.inner_text("#messages .user") == "Well?"


def test_a_chat_shows_only_the_events_that_it_knows(page, agreeing):
    others = [{"type": "reasoning", "text": "Hm."}, {"type": "call", "name": "lights"}]
    answer_with(page, "chat", [*others, {"type": "text", "text": ANSWER}, SUMMARY])
    page.goto(agreeing.url)
    chat(page, "Hello")
    assert page.locator("#messages p").all_text_contents() == ["Hello", f"{ANSWER}m on cpu"]


def test_a_message_that_is_too_long_costs_nothing_and_a_full_context_only_what_it_must(page, flags):
    def left_out():
        note = page.inner_text("#messages p:last-child small")
        return int(note.partition("so ")[2].partition(" ")[0] or 0)

    with RunningDaemon("--model", "none", *flags[2:], "--context-length", 512) as daemon:
        page.goto(daemon.url)
        chat(page, "One")
        ask(page, long := "Far too long. " * 500 + "Yes.")
        page.locator("#chat-error", has_text="context").wait_for()
        assert page.input_value("#question") == long
        assert chat(page, "Two") == ["One", ANSWER, "Two"] and left_out() == 0

        counts = []
        for _ in range(20):
            chat(page, "Six")
            counts.append(left_out())
        full = [count for count in counts if count]
        assert len(full) > 2 and full == list(range(2, 2 * len(full) + 1, 2))
        assert page.locator("#messages .user").count() == 22


def test_a_chat_goes_on_when_each_answer_fills_the_context(page):
    with RunningDaemon("--model", "none", "--llm", SMOL, "--context-length", 128) as daemon:
        page.goto(daemon.url)
        for _ in range(3):
            chat(page, "Write a long essay about the history of Paris.")
        assert "left out" in page.inner_text("#messages")
        assert not page.locator(".error:visible").count()
