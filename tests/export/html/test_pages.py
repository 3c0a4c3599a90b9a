"""What the page holds. integration/test_page.py drives it in a browser."""

import json
import re
from itertools import accumulate
from pathlib import Path

import pytest

from tests.export.html.page import Page
from tests.logs import CASES, FIELD, SAMPLES, STANDARD, THINKING, Log, imported
from tests.report.calls import failing_tool, spoken
from tracekit.export.html import write_cases
from tracekit.report.ci import Case
from tracekit.settings import Settings
from tracekit.trace import keys

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&"


@pytest.fixture
def exported(cli):
    def export(*arguments):
        result = cli("export", "html", *arguments)
        assert result.exit_code == 0, result.stderr
        return Page()

    return export


def test_the_findings_are_those_of_check_on_every_known_session(cli, exported):
    checked = json.loads(cli("check", CASES, "--format", "json").stdout)["findings"]
    for path in sorted(CASES.glob("*.jsonl")):
        page, wanted = exported(path), [one for one in checked if one["path"] == str(path)]
        shown = zip(page.values("data-rule"), map(int, page.values("data-seq")), strict=True)
        assert sorted(shown) == sorted((one["rule"], one["seq"]) for one in wanted)
        assert all(one["message"].replace("`", "") in page.text for one in wanted)


def test_the_state_at_every_step_of_a_run_is_that_of_show(cli, exported):
    log = Log(THINKING).user().app("state", busy=True).say(1200).call().app("state", busy=False)
    for _ in range(8):
        log.wait(200).mic()
    path = imported(log.result().turn("IDLE").write())
    data = exported(path).data("steps")
    for seq, state in zip(accumulate(data["seqs"]), data["state"], strict=True):
        table = cli("show", path, "--at", seq).stdout.partition("\nState ")[2].split("\n\n")[0]
        rows = (data["rows"][row] for row in data["states"][state])
        assert [re.split(" {2,}", line) for line in table.splitlines()[1:]] == [
            [name, ours[0], app[0] + " (wrong)" * app[2] or "-"] for name, ours, app in rows
        ]


@pytest.mark.parametrize("level", ["log", "full", "masked", "sealed"])
def test_the_default_page_holds_no_more_than_a_hashed_trace(exported, seal_to, level):
    path = spoken("Quokka").write()
    if level != "log":
        path = imported(path, **{"seal_to": seal_to} if level == "sealed" else {"content": level})
    page = exported(path)
    assert b"Quokka" not in page.everything and b"welcome" not in page.everything
    assert [name for name, _ in page.blocks] == ["timeline", "steps"]
    assert (
        "Hashed: this file holds no audio" in page.text
        and str(Path.cwd()).encode() not in page.everything
    )
    key = ["--key", keys.key_path("seal")] * (level == "sealed")
    page = exported(path, "--with-content", *key)
    assert "My name is Quokka." in page.text and "Private: this file holds" in page.text
    assert ("audio" in dict(page.blocks)) == (level != "masked")


def test_a_stored_key_opens_nothing_and_a_named_one_needs_the_flag(cli, seal_to):
    path = imported(spoken("Quokka").write(), seal_to=seal_to)
    assert "give the private key with --key" in cli("export", "html", path, "--with-content").stderr
    assert b"Quokka" not in Page().everything
    refused = cli("export", "html", path, "--key", keys.key_path("seal"))
    assert refused.exit_code == 2 and "add --with-content" in refused.stderr


def test_source_text_and_log_text_come_only_with_content(exported):
    path = failing_tool().write()
    page = exported(path)
    assert "agent/billing.py:2 in refund" in page.text
    assert b"INVOICES" not in page.everything and b"No such invoice" not in page.everything
    [lane] = (one for one in page.data("timeline")["lanes"] if one["name"] == "app log")
    assert [mark[2:] for mark in lane["marks"]] == [["log warning", "warning billing", 7]]
    text = exported(imported(path), "--with-content").text
    assert "return INVOICES[invoice_id]" in text and "Private: this file holds source code" in text


def test_speech_that_was_cut_off_is_marked(exported):
    page = exported(spoken().write(), "--with-content")
    assert "Hello, and welcome Quokka cut off" in page.text and "Done. cut" not in page.text
    [lane] = (one for one in page.data("timeline")["lanes"] if one["name"] == "~caller heard")
    assert [span[:2] for span in lane["spans"] if span[2] == "cut"] == [
        [2440, 3970]
    ]  # until the next reply


def test_text_from_a_trace_stays_text(exported):
    log = Log(THINKING).user(HOSTILE).call(HOSTILE, HOSTILE).turn("IDLE")
    log.lines.insert(0, {"event": "header", "tags": {HOSTILE: HOSTILE}})
    page = exported(log.close("server", 1011, HOSTILE).write("<b>.jsonl"), "--with-content")
    assert f"{HOSTILE} {HOSTILE}" in page.text and f"{HOSTILE}={HOSTILE}" in page.text
    assert "img" not in dict(page.elements) and not page.values("onerror")
    assert page.source.count("</script>") == 1 + len(page.blocks)
    assert page.values("content")[0].startswith("default-src 'none'; script-src 'sha256-")


def test_a_healthy_call_says_so_and_what_was_not_checked(exported):
    text = exported(SAMPLES / "traces" / "correct-refund.jsonl").text
    assert "No errors or warnings were found" in text
    assert "Not checked" in text and "rec.watch(playback_ms=" in text


def test_calls_with_only_notes_are_not_called_healthy(exported):
    names = "app-drops-all-audio.jsonl.gz", "app-drops-all-audio.ok.jsonl.gz"
    text = exported(*(FIELD / name for name in names)).text
    assert "1 call had a note." in text.partition("Outcomes")[0]
    assert "Healthy" not in text.partition("Outcomes")[0]


def test_a_folder_gives_causes_plots_and_examples_and_takes_filters(exported):
    for number in range(6):
        log = Log(STANDARD).user("Quokka").wait(100 * number + 100).say().turn()
        tags = {"release": f"1.{number % 2}", "room": f"r{number}" * (number < 1)}
        about = {"trace_id": f"t{number}", "started_at": f"2027-01-0{number + 1}", "tags": tags}
        log.lines.insert(0, {"event": "header", **about})
        log.close("server", 1011) if number > 3 else log.close()
        imported(log.write(), content="full")
    page = exported()
    assert "2 of 6 calls had a fault, from 1 cause." in page.text
    assert page.values("data-calls") == ["2"] and "#call=1&cause=1&step=6" in page.values("href")
    assert "2027-01-05 00:00: 1 error and 0 warnings in 1 call" in page.text
    assert "By release" in page.text and "1.0median 300 ms, p95 480 ms, 3 requests" in page.text
    assert len(page.values("data-call")) == 6 and b"Quokka" not in page.everything
    assert "1 of 3 calls had a fault" in exported("--tag", "release=1.1").text
    assert "The server closed" in exported("--since", "2027-01-06").text


def test_a_run_of_tests_lists_failures_first_and_holds_their_calls_but_no_details():
    trace = failing_tool().write()
    cases = [
        Case("burst", "pass"),
        Case("slow", "failure", HOSTILE, "Quokka", [trace, Path("gone.jsonl")], "tracekit test"),
    ]
    write_cases(Path("call.html"), "tracekit test", cases, Settings())
    page = Page()
    assert "1 failed, 1 passed." in page.text and HOSTILE in page.text
    assert page.text.index("slow") < page.text.index("burst")
    assert page.values("data-call") == ["1"] and "#call=1" in page.values("href")
    assert b"Quokka" not in page.everything


def test_a_trace_is_never_overwritten_by_its_page(cli):
    path = spoken().write()
    before = path.read_bytes()
    assert cli("export", "html", path, "--out", path).exit_code == 2
    assert path.read_bytes() == before
