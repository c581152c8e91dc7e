"""What the tests of the page do to it."""

import base64
import json

from support.daemons import as_wav
from support.speech import SENTENCES, join

TRANSCRIPT = {
    "type": "transcript",
    "duration": 9,
    "processing_time": 1,
    "language": "en",
    "devices": ["cpu"],
    "untranscribed": [],
    "warnings": [],
}

_STORED = """(name) => new Promise((resolve) => {
  indexedDB.open("wakeful").onsuccess = ({ target: { result: database } }) => {
    const request = database.transaction(name).objectStore(name).getAll();
    request.onsuccess = () => resolve(request.result);
    database.close();
  };
})"""

_TRANSFER = """files => {
  const transfer = new DataTransfer();
  for (const [name, data] of Object.entries(files))
    transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
  return transfer;
}"""


def drop(page, files):
    encoded = {name: base64.b64encode(data).decode() for name, data in files.items()}
    transfer = page.evaluate_handle(_TRANSFER, encoded)
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})


def choose(page, name, data):
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": data})


def finish(page):
    page.locator("#file-status", has_text="real time").wait_for()
    page.locator("#work").wait_for(state="hidden")


def choose_long(page, folder):
    """Seven minutes, by path: Playwright is slow to pass so many bytes."""
    (path := folder / "long.wav").write_bytes(speech(12))
    page.set_input_files("#file", path)


def speech(repeats=1, pause=0.4):
    """About 35 s for each repeat."""
    return as_wav(join(*[part for name in SENTENCES for part in (name, pause)] * repeats))


def download(page, format):
    with page.expect_download() as found:
        page.locator("#downloads").get_by_text(format).click()
    return found.value.suggested_filename, found.value.path().read_text()


def ask(page, question):
    page.fill("#question", question)
    page.press("#question", "Enter")


def answer_with(page, route, events):
    """Has a route under /wakeful give these events, in every tab."""
    body = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"])
    page.context.route(f"**/wakeful/{route}", lambda found: found.fulfill(body=body))


def stored(page, name):
    """The records of one store of the browser's database."""
    return page.evaluate(_STORED, name)


def another_tab(page, url=None, script=""):
    tab = page.context.new_page()
    tab.add_init_script(script)
    tab.goto(url or page.url)
    return tab


def click_and_confirm(page, selector):
    page.once("dialog", lambda dialog: dialog.accept())
    page.click(selector)
