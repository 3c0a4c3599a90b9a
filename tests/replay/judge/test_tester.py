import json
import sys
from pathlib import Path

from tests.replay.explore.sample_clients import FOLDER

FLAGS = ("--tool", "refund", "--args", '{"invoice_id": "INV-1"}', "--format", "json")
HELLO = "description: x\nsteps: [await: user, say: Hello, {turn: ends, with: usage}, pause: %s]"


def test_a_client_that_never_starts_fails_whatever_cannot_be_played(cli):
    assert cli("test", "--tool", "x", "--", "false").exit_code == 1
    assert cli("test", "--scenario", "tool-failure", "--strict", "--", "false").exit_code == 1


def test_traces_are_kept_for_findings_or_for_all_and_strict_fails_what_is_not_checked(cli):
    def run(*flags):
        chosen = ("--scenario", "mine", "--scenario", "tool-failure", "--scenario", "burst")
        client = (sys.executable, FOLDER / "wrong.py", "UsageHidesTheStatus")
        result = cli("test", *FLAGS, *chosen, "--skip", "burst", *flags, "--", *client)
        scenarios = json.loads(result.stdout)["scenarios"]
        assert all(Path(path).exists() for one in scenarios for path in one["traces"])
        rows = [(one["result"], one["warnings"], len(one["traces"])) for one in scenarios]
        return result.exit_code, rows

    Path("mine").mkdir()
    Path("mine/clean.yaml").write_text(HELLO % 0)
    Path("mine/warned.yaml").write_text(HELLO % 7)
    rest = [("pass", ["stuck-busy"], 1), ("not checked", [], 0)]
    assert run() == (0, [("pass", [], 0), *rest])
    assert run("--keep-all", "--strict", "--html", "page.html") == (1, [("pass", [], 1), *rest])
    assert Path("page.html").stat().st_size
