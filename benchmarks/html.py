"""`export html` on synthetic calls, and the page in headless Chromium.

First screen: from the start of navigation until the frame with the verdict and the timeline has
been painted, for a one-hour call against one of 300 events. They take turns, and the figure is
the median of seven. The event list and the step fill in just after, which has a row of its own.
Growth: the CPU time and peak memory that a fresh process (Linux) adds for the export, on a call of
an hour against one of six minutes, with imports done beforehand.
"""

import multiprocessing
import re
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser

from benchmarks.browser import chromium
from benchmarks.calls import EVENTS_PER_MINUTE, write_trace
from benchmarks.rows import Row
from tracekit.export.html.pages import Calls, write_call
from tracekit.settings import Settings

_EVENTS = {
    "short": 300,
    "6 min": 6 * EVENTS_PER_MINUTE,
    "10 min": 10 * EVENTS_PER_MINUTE,
    "hour": 60 * EVENTS_PER_MINUTE,
}
_ROUNDS = 7
_MARKS = '["first screen", "steps"].map((name) => performance.getEntriesByName(name)[0].startTime)'


def run(scratch: Path) -> list[Row]:
    traces = {
        name: write_trace(scratch / "html" / f"{name}.jsonl", events, seed=1)
        for name, events in _EVENTS.items()
    }
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        cost = {name: pool.apply(_export, (path, traces["short"])) for name, path in traces.items()}
    with chromium() as browser:
        pages = [traces[name].with_suffix(".html") for name in ("hour", "short")]
        rounds = [[_opened(browser, page) for page in pages] for _ in range(_ROUNDS)]
    (long_ms, long_all_ms), (short_ms, short_all_ms) = (
        map(median, zip(*page, strict=True)) for page in zip(*rounds, strict=True)
    )
    (hour_s, hour_mb), (tenth_s, tenth_mb) = cost["hour"], cost["6 min"]
    size_mb = traces["10 min"].with_suffix(".html").stat().st_size / 1e6
    return [
        Row("html: first screen, one hour against a short call", long_ms, short_ms, "ms", 2),
        Row("html: the same, until the event list is there", long_all_ms, short_all_ms, "ms", None),
        Row("html: a ten-minute call against the limit", size_mb, 1, "MB", 1),
        Row("html: export CPU, an hour against ten times a tenth", hour_s, 10 * tenth_s, "s", 1.2),
        Row("html: export memory, likewise", hour_mb, 10 * tenth_mb, "MB", 1.2),
    ]


def _export(trace: Path, warm_up: Path) -> tuple[float, float]:
    write_call(trace.with_suffix(".html"), warm_up, Calls(Settings()))
    seconds, megabytes = time.process_time(), _memory("VmRSS")
    write_call(trace.with_suffix(".html"), trace, Calls(Settings()))
    return time.process_time() - seconds, _memory("VmHWM") - megabytes


def _memory(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def _opened(browser: Browser, path: Path) -> list[float]:
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(path.as_uri())
    page.wait_for_selector(".call[data-step]")
    assert page.locator(".plot path.audio").count() == 3  # said, sent and heard
    marks: list[float] = page.evaluate(_MARKS)
    page.close()
    return marks
