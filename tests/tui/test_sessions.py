import os
import shutil
from pathlib import Path

import pytest

from tests.logs import STANDARD, THINKING, Log, imported
from tests.report.calls import failing_tool
from tests.tui.screen import LARGE, NAIVE, opened
from tracekit.query.filters import Filters


@pytest.fixture
def folder():
    return Path(shutil.copytree(NAIVE.parent, "traces", ignore=shutil.ignore_patterns(".*")))


def linked():
    for model, header in (
        (THINKING, {"trace_id": "first"}),
        (STANDARD, {"trace_id": "second", "parent": "first"}),
    ):
        log = Log(model).user().turn("IDLE")
        log.lines.insert(0, {"event": "header", **header})
        imported(log.write())
    return Path("traces")


async def test_listing_sorting_filtering_and_opening(folder):
    (folder / "junk.jsonl").write_text("junk")
    async with opened(folder, LARGE) as ui:
        await ui.until(lambda: "4/4 traces" in ui.text and "Skipped 1 file" in ui.text)
        await ui.press("s")
        assert "findings↓" in ui.text
        for fact in (
            "naive-invoice",
            "2026-",
            THINKING,
            "0:02.",
            "~$0.0017",
            "✖ 3 ▲ 1",
            "agent=naive",
        ):
            assert fact in ui.row
        await ui.press("S")
        assert "✔ clean" in ui.row
        await ui.enter("/", "task=refund -clean")
        assert "1/4 traces" in ui.text and "naive-refund" in ui.row
        await ui.press("enter")
        assert "pending -call_18" in ui.row
        await ui.press("escape", "escape")
        assert "4/4 traces" in ui.text and "naive-refund" in ui.row
        await ui.click("correct-invoice")
        await ui.click("correct-invoice")
        await ui.until("Events 44/44")


async def test_parent_and_fallback_are_linked():
    async with opened(linked()) as ui:
        await ui.until("2/2 traces")
        await ui.click("↓ first" if "second" in ui.row else "↑ second")
        await ui.press("P")
        assert "↑ second" in ui.row and "↑ parent first (p)" in ui.text
        await ui.press("p")
        assert "↓ first" in ui.row and "↓ fallback second (P)" in ui.text
        await ui.press("enter", "P")
        assert ui.lines[0].startswith(" second") and "↑ parent first" in ui.lines[0]
        await ui.press("p")
        assert ui.lines[0].startswith(" first")
        await ui.press("p")
        assert "This trace has no parent." in ui.text


async def test_following_a_folder_opens_its_newest_trace(folder):
    os.utime(folder / "correct-refund.jsonl", (2**32, 2**32))
    async with opened(folder, follow=True) as ui:
        assert "correct-refund" in ui.lines[0]
        await ui.press("escape")
        await ui.until("4/4 traces")


async def test_a_row_of_the_sql_console_opens_its_step(folder):
    async with opened(folder) as ui:
        await ui.enter(";", "select trace_id,seq from findings where seq=41")
        await ui.until("1 row. Enter opens one.")
        await ui.press("enter")
        assert ui.lines[0].startswith(" naive-invoice  step 41")
        await ui.press("escape")
        assert "1 row." in ui.text


async def test_the_console_shows_errors_values_and_history_as_text():
    async with opened(NAIVE) as ui:
        await ui.enter(";", "from nope")
        await ui.until("nope does not exist")
        await ui.type("select '[b]q?' || chr(27)")
        await ui.until(r"[b]q?\x1b")
        await ui.press("tab")
        await ui.press("enter")
        assert "select its trace_id" in ui.text
        await ui.press("tab")
        await ui.press("up")
        assert "│ from nope" in ui.text
        await ui.type("close-codes")
        await ui.until("1000")
        await ui.press("escape")
        assert "Events 42/42" in ui.text


async def test_filters_choose_the_traces_in_the_list(folder):
    async with opened(folder, filters=Filters(tags=(("agent", "naive"),))) as ui:
        await ui.until("2/2 traces")
        assert "traces, filtered" in ui.lines[0] and "correct-" not in ui.text


async def test_triage_goes_from_a_cause_to_its_calls_to_the_step():
    for name, log in (("short", failing_tool()), ("long", failing_tool().wait(9000).app("note"))):
        log.write(f"traces/{name}.jsonl")
    Log(STANDARD).close("server", 1011, "[/]").write("traces/closed.jsonl")
    Log(STANDARD).user().say().turn().write("traces/fine.jsonl")
    async with opened("traces", (120, 24)) as ui:
        await ui.press("t")
        await ui.until("2 causes in 3 of 4 calls")
        assert ui.row == "▶ 2 50.0% ✖ call-unanswered refund agent/billing.py:2 in refund"
        assert "abnormal-close  1011 [/]" in ui.text
        await ui.press("enter")
        assert ui.row.startswith("▶ short 0:12.4 refund c1 was never answered")
        await ui.press("down", "enter")
        assert ui.lines[0].startswith(" long") and ui.step == 6
        await ui.press("escape", "escape", "end")
        assert "abnormal-close" in ui.row
        await ui.press("escape")
        await ui.until("4/4 traces")
