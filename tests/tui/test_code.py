from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.report.calls import failing_tool
from tests.tui.screen import LARGE, NAIVE, opened


async def test_a_finding_shows_its_code_and_what_followed_and_the_log_is_on_the_timeline():
    async with opened(failing_tool().write(), LARGE) as ui:
        assert ui.step == 6 and "--> agent/billing.py:2 in refund  o opens it" in ui.text
        assert "2 │     return INVOICES[invoice_id]" in ui.text and "has changed" not in ui.text
        assert "So  The caller waited" in ui.text
        assert "△ warning billing" in ui.lane("app log")
        Path("agent/billing.py").write_text("pass\npass\n")
        await ui.press("e")
        assert "Caused by  call-unanswered at step 6" in ui.text
        await ui.press("E")
        assert "this file has changed since the call" in ui.text


async def test_o_opens_the_editor_at_the_line(monkeypatch):
    for name in ("vi", "code"):
        Path(name).write_text('#!/bin/sh\nprintf "%s\\n" "$@" > arguments\n')
        Path(name).chmod(0o700)
    monkeypatch.delenv("VISUAL", raising=False)
    async with opened(failing_tool().write()) as ui:
        monkeypatch.setattr(ui.app, "suspend", nullcontext)  # a test has no terminal to give up
        file = Path("agent/billing.py").resolve()
        for editor, wanted in (
            ("./vi", ["+2", str(file)]),
            ("./code --wait", ["--wait", "--goto", f"{file}:2"]),
        ):
            monkeypatch.setenv("EDITOR", editor)
            await ui.press("o")
            assert Path("arguments").read_text().splitlines() == wanted
        for editor, said in (
            ("", "Set $EDITOR"),
            ("./gone", "./gone: No such"),
            ("'", "quotation"),
        ):
            monkeypatch.setenv("EDITOR", editor)
            await ui.press("o")
            assert said in ui.lines[-1]


@pytest.mark.parametrize(
    ("trace", "said"),
    [
        (lambda: failing_tool("../outside.py").write(), "../outside.py is not in this project."),
        (lambda: NAIVE, "No place in code is known here."),
    ],
)
async def test_o_says_why_there_is_nothing_to_open(trace, said):
    async with opened(trace()) as ui:
        await ui.press("o")
        assert said in ui.lines[-1]
