import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.logs import CASES, SAMPLES, STANDARD, Log, imported

NAIVE = SAMPLES / "traces" / "naive-invoice.jsonl"
WARNING = CASES / "repeated-call.jsonl"


def rules(result):
    return sorted({finding["rule"] for finding in json.loads(result.stdout)["findings"]})


def test_a_finding_reads_like_a_compiler_diagnostic(cli):
    log = Log("gemini-3.8-live-extended-thinking").user().say().turn("IN_PROGRESS")
    log.app("state", busy=False).wait(2000).turn("IDLE").write("my call.jsonl")
    result = cli("check", "my call.jsonl")
    assert result.stdout.splitlines()[:7] == [
        "error[reset-on-turn-complete]: The app went ready at 60 ms, on a turnComplete with "
        "IN_PROGRESS. The model worked 2.0 s longer.",
        "  --> my call.jsonl, step 6",
        "  |      5    0.05 s ← turnComplete IN_PROGRESS",
        "  >      6    0.06 s • app: busy=false",
        "  |      7    2.06 s ← turnComplete IDLE",
        "  help: Clear busy on interaction_status == IDLE, not on turn_complete.",
        "  view: tracekit view 'my call.jsonl' --at 6",
    ]
    assert result.stdout.splitlines()[-2].startswith("Not checked: ")
    assert "rec.watch(playback_ms=player.queued_ms)" in cli("check", "-v", "my call.jsonl").stdout
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "Checked 1 trace: 1 error.")


def test_json_has_the_promised_fields(cli):
    report = json.loads(cli("check", NAIVE, "--format", "json").stdout)
    promised = {"rule", "severity", "path", "trace_id", "seq", "t_ms", "message", "help", "related"}
    assert set(report["findings"][0]) >= promised
    assert set(report["not_checked"][0]) >= {"rule", "path", "reason"}


def test_select_ignore_and_thresholds(cli):
    def check(*flags, path=NAIVE):
        return rules(cli("check", path, "--format", "json", *flags))

    assert check("--select", "pending-call-at-idle") == ["pending-call-at-idle"]
    ignored = "pending-call-at-idle,call-lost-on-disconnect"
    assert check("--ignore", ignored) == ["reset-on-turn-complete"]
    slow = Log(STANDARD).call().wait(3000).result().write()
    assert (check(path=slow), check("--threshold", "slow-call=2000", path=slow)) == (
        [],
        ["slow-call"],
    )
    assert "did you mean slow-call?" in cli("check", NAIVE, "--ignore", "slow-cal").stderr


def test_fail_on_decides_the_exit_code(cli):
    assert cli("check", WARNING).exit_code == 0
    assert cli("check", WARNING, "--fail-on", "warning").exit_code == 1
    assert cli("check", NAIVE, "--fail-on", "never").exit_code == 0


def test_text_from_a_trace_stays_text_in_every_format(cli):
    hostile = "\x1b[2J<b>&\n::error::[red]%0A"
    path = Log(STANDARD).result(hostile).write("$(x)\n,:'.jsonl")
    text = cli("check", path, color=True).stdout
    assert "\x1b[2J" not in text and "\\x1b[2J<b>&\\n::error::[red]" in text

    suite = ElementTree.fromstring(cli("check", path, WARNING, "--format", "junit").stdout_bytes)
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "<b>&" in suite.find(".//failure").text

    [annotation] = cli("check", path, "--format", "github").stdout.splitlines()
    assert annotation.startswith("::error file=$(x)\\n%2C%3A'.jsonl,title=unknown-call-id::")
    assert "%250A" in annotation


def test_the_view_command_can_be_pasted(cli):
    path = Log(STANDARD).close("server", 1011).write("-it's $(here).jsonl")
    [line] = (one for one in cli("check", ".").stdout.splitlines() if "view:" in one)
    assert shlex.split(line)[1:] == ["tracekit", "view", f"./{path}", "--at", "3"]


def test_filters_choose_what_is_checked_and_exported(cli):
    shutil.copytree(NAIVE.parent, "traces", ignore=shutil.ignore_patterns(".*"))
    result = cli("check", "--tag", "agent=correct")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (
        0,
        "Checked 2 traces: no findings.",
    )
    assert "Wrote 1 trace" in cli("export", "perfetto", "--rule", "pending-call-at-idle").stderr
    assert "Wrote 3 traces" in cli("export", "parquet", "--limit", 3).stderr
    for command in (["check"], ["view"], ["export", "html"]):
        result = cli(*command, "--tag", "agent=nobody")
        assert result.exit_code == 2 and "no trace passes these filters" in result.stderr


def test_a_path_can_be_a_folder_or_an_id_prefix(cli):
    trace_id = imported(WARNING).stem
    for path in [], ["traces"], [trace_id[:6]]:
        assert rules(cli("check", *path, "--format", "json")) == ["repeated-call"]


@pytest.mark.parametrize("command", ["check", "ls", "show", "verify", "import", "view", "replay"])
@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "tracekit reads"),
        (b'{"name": "left-pad"}', "tracekit reads"),
        (b'{"event": "header", "format": "tracekit", "version": 99}\n', "upgrade tracekit"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_line_and_exit_2(command, content, problem, cli):
    if content is not None:
        Path("x.jsonl").write_bytes(content)
    result = cli(command, "x.jsonl")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith("tracekit: x.jsonl: ") and problem in result.stderr


def test_a_terminal_with_no_arrows_gets_the_findings_too():
    command = [sys.executable, "-m", "tracekit", "check", NAIVE]
    result = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (result.returncode, result.stderr) == (1, b"")
    assert b"Checked 1 trace" in result.stdout
