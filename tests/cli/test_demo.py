import re
from pathlib import Path

import pytest

import tracekit
from tests.logs import rules_of


@pytest.mark.waits
def test_the_demo_finds_a_fault_names_a_line_and_finds_the_next(cli):
    folder = Path("traces")
    result = cli("demo")
    assert result.exit_code == 0
    found = {}
    for path in folder.glob("*.jsonl"):
        tags = tracekit.load(path).header.tags
        found[tags.get("agent"), tags.get("task")] = set(rules_of(path))
    assert found["naive", "invoice"] >= {"reset-on-turn-complete", "pending-call-at-idle"}
    assert found["correct", "invoice"] == found["correct", "refund"] == set()
    assert re.search(r"error\[stale-playback\].*\n  --> tracekit/demo/phone.py", result.stdout)
    assert "error[reset-on-turn-complete]" in result.stdout
    assert "--> tracekit/demo/agents.py:" in result.stdout
    assert "|         amount = INVOICES[invoice_id]" in result.stdout
    [scenario] = (folder / "faults").glob("*.yaml")
    assert "the older is cancelled" in result.stdout and scenario.name in result.stdout
    page = Path(result.stdout.split()[-1])
    assert "INVOICES[invoice_id]" in page.read_text(encoding="utf-8")
    assert "never retrieved" not in result.stderr
