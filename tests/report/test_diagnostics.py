"""Findings as `check`, `show` and CI print them."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs import STANDARD, Log
from tests.report.calls import SOURCE, failing_tool
from tracekit.report.causes import diagnose
from tracekit.rules.engine.rule import Cause, Finding, Severity


def test_a_finding_leads_with_its_cause_and_its_line(cli):
    lines = cli("check", failing_tool().write()).stdout.splitlines()
    assert lines[0].startswith("error[call-unanswered]: refund c1 was never answered.")
    assert lines[1:3] == [
        "  --> agent/billing.py:2 in refund",
        "    2 |     return INVOICES[invoice_id]",
    ]
    [so] = (line for line in lines if "server-stall" in line)
    assert so.startswith("  so: The caller waited 12.") and so.endswith("(server-stall)")
    assert any(line.endswith("→ closed by client 1000") for line in lines[: lines.index(so)])
    assert sum(line.startswith(("error[", "warning[", "info[")) for line in lines) == 1


def test_json_has_the_place_and_the_cause(cli):
    found = json.loads(cli("check", failing_tool().write(), "--format", "json").stdout)["findings"]
    by_rule = {one["rule"]: one for one in found}
    cause = by_rule["call-unanswered"]
    assert cause["at"] == [{"file": "agent/billing.py", "line": 2, "function": "refund"}]
    assert cause["caused_by"] is None
    assert by_rule["server-stall"]["caused_by"] == {"rule": cause["rule"], "seq": cause["seq"]}


@pytest.mark.parametrize("command", [["check"], ["show"], ["show", "--at", 6]])
def test_an_edit_since_the_call_is_said_and_other_line_endings_are_no_edit(cli, command):
    path, file = failing_tool().write(), Path("agent/billing.py")
    file.write_bytes(SOURCE.replace(b"\n", b"\r\n"))
    text = cli(*command, path).stdout
    assert "2 |     return INVOICES[invoice_id]\n" in text and "has changed" not in text
    for edited in (b"import os\n" + SOURCE, b""):
        file.write_bytes(edited)
        assert "this file has changed since the call" in cli(*command, path).stdout
    file.unlink()
    text = cli(*command, path).stdout
    assert "--> agent/billing.py:2 in refund" in text and "has changed" not in text


@pytest.mark.parametrize(
    "name", ["../secret.py", "{outside}", "link.py", ".env", "a\0.py", "x" * 999]
)
def test_a_trace_cannot_show_a_file_that_is_not_the_projects_source(cli, monkeypatch, name):
    outside = Path("secret.py").resolve()
    outside.write_text("Quokka\nQuokka\n")
    Path("project/.git").mkdir(parents=True)
    monkeypatch.chdir("project")
    Path("link.py").symlink_to(outside)
    Path(".env").write_text("Quokka\nQuokka\n")
    result = cli("check", failing_tool(name.format(outside=outside)).write())
    assert "call-unanswered" in result.stdout and "Quokka" not in result.stdout


def test_a_source_line_cannot_steer_the_terminal(cli):
    path = failing_tool().write()
    Path("agent/billing.py").write_bytes(b"\n\x1b[2J\xff\n")
    assert "\\x1b[2J\ufffd" in cli("check", path, color=True).stdout


def test_github_annotates_the_line_from_the_root_of_the_repository(cli, monkeypatch):
    Path(".git").mkdir()
    Path("service").mkdir()
    monkeypatch.chdir("service")
    cause, *rest = cli("check", failing_tool().write(), "--format", "github").stdout.splitlines()
    assert cause.startswith("::error file=service/agent/billing.py,line=2,title=call-unanswered::")
    assert rest and all("line=2" in one and "Caused by call-unanswered" in one for one in rest)


def test_what_was_assumed_of_an_unknown_model_is_said_once(cli):
    for name in ("a", "b"):
        Log("gemini-9-live").user().say().turn().write(f"traces/{name}.jsonl")
    assumed = json.loads(cli("check", "--format", "json").stdout)["assumed"]
    assert [one["model"] for one in assumed] == ["gemini-9-live"] * 2
    assert cli("check").stdout.count(assumed[0]["text"]) == 1
    assert assumed[0]["text"] in cli("show", "traces/a.jsonl").stdout
    assert "Assumed" not in cli("check", Log(STANDARD).user().say().turn().write()).stdout


def finding(seq, severity=Severity.ERROR, cause=None):
    found = Finding("rule", severity, "path", "id", seq, None, "", "", ())
    return replace(found, caused_by=None if cause is None else Cause("rule", cause))


def test_the_gravest_group_is_first_and_a_chain_has_one_head():
    note, lone, head = (
        finding(1, Severity.INFO),
        finding(2, Severity.WARNING),
        finding(5, Severity.WARNING),
    )
    middle, last = finding(9, Severity.INFO, cause=5), finding(3, cause=9)
    groups = [one.findings for one in diagnose([note, lone, last, head, middle])]
    assert groups == [(head, last, middle), (lone,), (note,)]


@given(st.lists(st.none() | st.integers(0, 8), max_size=8))
def test_every_finding_is_shown_once_whatever_its_cause(causes):
    findings = [finding(seq, cause=cause) for seq, cause in enumerate(causes)]
    shown = [one.seq for group in diagnose(findings) for one in group.findings]
    assert sorted(shown) == [*range(len(causes))]
