import json
import os
import time
from pathlib import Path

import pytest

from tests.leaks import leaks
from tests.logs import CASES, STANDARD, Log, imported


def aged(path, days):
    os.utime(path, (time.time() - days * 86_400,) * 2)
    return path


def test_only_our_old_traces_go_and_their_rows_with_them(cli):
    old = aged(imported(CASES / "repeated-call.jsonl"), 31)
    young = aged(imported(CASES / "stuck-busy.jsonl"), 29)
    outside = aged(imported(CASES / "server-stall.jsonl", "elsewhere"), 99)
    Path("traces/link.jsonl").symlink_to(outside.resolve())
    Path("traces/notes.jsonl").write_text('{"mine": true}\n')
    aged(Path("traces/notes.jsonl"), 99)
    aged(Log(STANDARD).write("traces/log.jsonl"), 99)
    assert old.stem in cli("sql", "SELECT trace_id FROM findings").stdout

    assert cli("prune", "--older-than", "30d", "--dry-run").stdout == f"{old}\n"
    assert old.exists()
    assert cli("prune", "--older-than", "30d").stderr == "Deleted 1 trace.\n"
    left = {path.name for path in Path("traces").glob("*.jsonl")}
    assert left == {young.name, "link.jsonl", "notes.jsonl", "log.jsonl"}
    assert leaks([old.stem], Path("traces")) == []
    assert old.stem not in cli("sql", "SELECT trace_id FROM findings").stdout


def test_copying_a_trace_does_not_make_its_call_young(cli):
    log = Log(STANDARD)
    log.lines.insert(0, {"event": "header", "started_at": "2020-01-01T00:00:00Z"})
    path = imported(log.write())
    assert json.loads(cli("prune", "--older-than", "30d", "--format", "json").stdout) == [str(path)]


@pytest.mark.parametrize("age", ["30", "-1d", "6M", "d"])
def test_an_unclear_age_deletes_nothing(age, cli):
    path = aged(imported(CASES / "repeated-call.jsonl"), 999)
    assert cli("prune", "--older-than", age).exit_code == 2
    assert path.exists()
