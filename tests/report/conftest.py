"""Headless Chromium for the page, and a case to tell of."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from harness.report.html import render
from tests.support.stories import Story

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def tab():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS, "--disable-sync"]).new_page()


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a receipt or a page. Any error in the page, and any request but for the file, fails the test."""
    file = tmp_path / "report.html"
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: request.url.startswith(file.as_uri()) or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(run, link="", *, phone=False):
        tab.set_viewport_size({"width": 360, "height": 640} if phone else {"width": 1280, "height": 720})
        file.write_text(run if isinstance(run, str) else render(run), encoding="utf-8")
        tab.goto("about:blank")
        tab.goto(file.as_uri() + link)
        return tab

    open_report.trouble = trouble
    yield open_report
    tab.evaluate("0")  # lets the last events arrive
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture
def story(tmp_path, provider):
    (tmp_path / "project").mkdir()
    return Story(tmp_path / "project", provider)
