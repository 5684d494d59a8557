"""Drives the console in headless Chromium, and holds it to what must be true of every visit."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from harness.waiting import scaled
from playwright.sync_api import expect, sync_playwright

CHROMIUM_ARGS = ["--disable-gpu", "--disable-quic"]
WAIT_MS = 120_000
WATCH_POLICY = (
    "addEventListener('securitypolicyviolation', event => console.error(`violated ${event.violatedDirective}`))"
)


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    if not program:
        assert not os.environ.get("CI"), "CI runs every test, and these need Chromium"
        pytest.skip("there is no chromium on PATH: run `deploy/packages.sh --browser`")
    expect.set_options(timeout=scaled(WAIT_MS))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_ARGS, timeout=scaled(WAIT_MS))


class Console:
    """One tab. `urls` has all that it asked for, and `faults` its scripts' errors and what its policy stopped."""

    def __init__(self, browser, api):
        self.api = api
        self.urls, self.faults = [], []
        self.context = browser.new_context(viewport={"width": 1200, "height": 760}, locale="en-GB")
        self.context.set_default_timeout(scaled(WAIT_MS))
        self.page = self.context.new_page()
        self.page.add_init_script(WATCH_POLICY)
        self.page.on("request", lambda request: self.urls.append(request.url))
        self.page.on("websocket", lambda socket: self.urls.append(socket.url))
        self.page.on("framenavigated", lambda frame: self.urls.append(frame.url))
        self.page.on("pageerror", lambda error: self.faults.append(error.message))
        self.page.on("console", lambda line: line.text.startswith("violated") and self.faults.append(line.text))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.context.close()
        if not failure:
            assert not self.faults, self.faults
            assert not [url for url in self.urls if self.api.key in url]
            own = (self.api.url, self.api.url.replace("http", "ws"), "file:", "blob:")
            assert not [url for url in self.urls if not url.startswith(own)]

    def sign_in(self):
        code = self.api.post("/v1/sign-ins", {}, expect=201).json["code"]
        self.page.goto(f"{self.api.url}/console/#code={code}")
        expect(self.page.get_by_role("heading", name="Sandboxes", exact=True)).to_be_visible()
        return self

    def open(self, place):
        self.page.goto(f"{self.api.url}/console/#/{place}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tab(self, name):
        self.page.get_by_role("navigation", name="Sandbox").get_by_role("link", name=name).click()

    def row(self, text):
        return self.page.locator("tbody tr").filter(has_text=text)

    def answer(self, verb, **fields):
        """Fills in the dialog, by its fields' names, and waits until it has done its work."""
        dialog = self.page.get_by_role("dialog")
        for name, value in fields.items():
            dialog.locator(f"[name={name}]").fill(str(value))
        dialog.get_by_role("button", name=verb, exact=True).click()
        expect(self.page.locator("dialog [aria-busy]")).to_have_count(0)
        assert not dialog.count(), dialog.inner_text()

    def open_terminal(self):
        """Returns its rows, which are in the page only for a screen reader."""
        self.tab("Terminal")
        self.page.get_by_label("Screen reader").check()
        return self.page.locator(".xterm-accessibility-tree")

    def type(self, line):
        self.page.get_by_label("Terminal input").focus()
        self.page.keyboard.type(f"{line}\n")

    def shoot(self, name):
        """Saves screenshots, in light and in dark, if CONSOLE_SCREENSHOTS names a directory."""
        if directory := os.environ.get("CONSOLE_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                self.page.emulate_media(color_scheme=scheme)
                self.page.screenshot(path=Path(directory) / f"{name}-{scheme}.png")
