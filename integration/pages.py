"""What the page's tests share. Each fails on a console error, a request or a serious violation."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium
from tests.logs import ROOT, SAMPLES, Log, imported
from tests.report.calls import failing_tool, spoken

MODULES = Path(os.environ.get("TRACEKIT_NODE_MODULES", ROOT / "integration" / "node_modules"))
TRACES = SAMPLES / "traces"
NAIVE = TRACES / "naive-invoice.jsonl"
HOSTILE = "</script><img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    own = re.compile(r"file:.*/call\.html(#.*)?|blob:.*")
    page.on("request", lambda request: own.fullmatch(request.url) or trouble.append(request.url))
    yield page
    require_accessible(page)
    page.close()
    assert trouble == []


def require_accessible(page):
    page.evaluate((MODULES / "axe-core" / "axe.min.js").read_text(encoding="utf-8"))
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = (one for one in found if one["impact"] in ("serious", "critical"))
    assert [(one["id"], one["nodes"][0]["html"]) for one in serious] == []
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


@pytest.fixture
def opened(cli, page):
    def export_and_open(*arguments, fragment=""):
        assert cli("export", "html", *arguments).exit_code == 0
        page.goto("about:blank")
        page.goto(Path("call.html").resolve().as_uri() + fragment)
        page.wait_for_selector(".view:not([hidden]):is([data-step], :not(.call))")
        return page

    return export_and_open


def expect_step(page, seq):
    expect(page.locator(".view:visible .step h2")).to_have_text(re.compile(rf"^Step {seq}\b"))


def steps_after(page, *keys):
    steps = []
    for key in keys:
        page.keyboard.press(key)
        steps.append(int(page.locator(".view:visible").get_attribute("data-step")))
    return steps


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def fleet():
    for number in range(12):
        log = failing_tool() if number % 4 == 0 else spoken()
        about = {"started_at": f"2027-01-{number + 1:02}", "tags": {"release": f"1.{number % 2}"}}
        log.lines.insert(0, {"event": "header", "trace_id": f"t{number}", **about})
        imported(log.write())
    return "traces"


def many_causes():
    """Twenty calls, each with a tool of its own that fails. Seven models share them."""
    for number in range(20):
        model = f"gemini-3.{number % 7}-flash-native-audio-preview-12-2025"
        log = Log(model).user().wait(300 + 50 * number).reply().call("c1", f"tool_{number:02}")
        about = {"trace_id": f"t{number}", "tags": {"task": f"task {number % 2}"}}
        log.lines.insert(0, {"event": "header", **about})
        log.wait(12_000).close().write(f"logs/{number}.jsonl")
    return "logs"
