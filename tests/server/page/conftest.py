"""Headless Chromium, with a recording for its microphone."""

import shutil

import pytest

from support.daemons import as_wav
from support.speech import join

QUIET = "disable-background-networking disable-component-update disable-sync disable-quic"


@pytest.fixture
def microphone():
    return join(1.0, "command", 1.0, "sentence-00", 30.0)


@pytest.fixture
def page(tmp_path, microphone):
    from playwright.sync_api import sync_playwright

    (sound := tmp_path / "microphone.wav").write_bytes(as_wav(microphone))
    flags = [*QUIET.split(), "use-fake-ui-for-media-stream", "use-fake-device-for-media-stream"]
    flags = [f"--{flag}" for flag in (*flags, f"use-file-for-fake-audio-capture={sound}")]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        context, faults = browser.new_context(viewport={"width": 1100, "height": 540}), []
        context.on("weberror", lambda found: faults.append(found.error))
        context.on(
            "request",
            lambda r: "://127.0.0.1:" in r.url or r.url[:5] == "data:" or faults.append(r),
        )
        yield context.new_page()
        assert not faults
