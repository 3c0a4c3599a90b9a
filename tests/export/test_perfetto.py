import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from tests.logs import CASES, STANDARD, Log, imported
from tracekit.trace import keys


def records():
    return json.loads(Path("perfetto.json").read_bytes())["traceEvents"]


def test_overlapping_calls_are_async_spans(cli, overlapping):
    assert cli("export", "perfetto", overlapping.write()).exit_code == 0
    spans = defaultdict(list)
    for record in records():
        if record.get("cat") == "tool_call":
            spans[record["id"]].append((record["ph"], record["ts"]))
    assert list(spans.values()) == [
        [("b", 340_000), ("e", 840_000)],
        [("b", 440_000), ("e", 1_050_000)],
    ]
    slices = [(one["name"], one["ts"], one["dur"]) for one in records() if one["ph"] == "X"]
    assert [one for one in slices if one[0].isupper()][:3] == [
        ("AWAITING_SERVER", 20_000, 300_000),
        ("IN_PROGRESS", 320_000, 20_000),
        ("TOOL_RUNNING", 340_000, 510_000),
    ]
    assert ("model audio (estimated)", 320_000, 100_000) in slices
    assert [one["ts"] for one in records() if one["name"] == "pending-call-at-idle"] == [850_000]


def test_every_known_session_is_well_formed(cli):
    assert cli("export", "perfetto", CASES).exit_code == 0
    lanes, pairs = defaultdict(list), defaultdict(list)
    for one in records():
        if one["ph"] == "X":
            lanes[one["pid"], one["tid"]] += one["ts"], one["ts"] + one["dur"]
        elif one["ph"] in "be":
            pairs[one["id"]].append(one)
    assert len(pairs) > 50
    assert all(a <= b for edges in lanes.values() for a, b in pairwise(edges))
    assert all(begin["ts"] <= end["ts"] for begin, end in pairs.values())


def test_originals_are_written_only_when_the_key_is_named(cli, overlapping, seal_to):
    imported(overlapping.write(), seal_to=seal_to)
    assert cli("export", "perfetto").exit_code == 0
    assert "Quokka" not in str(records())
    assert cli("export", "perfetto", "--key", keys.key_path("seal")).exit_code == 0
    assert "Quokka" in str(records())
    assert Path("perfetto.json").stat().st_mode & 0o777 == 0o600


def test_a_failure_replaces_nothing(cli):
    Path("perfetto.json").write_text("mine")
    log = Log(STANDARD)
    for line in log.lines:
        del line["t_ms"]
    path = log.write()
    before = path.read_bytes()
    untimed, onto_itself = (
        cli("export", "perfetto", path),
        cli("export", "perfetto", path, "-o", path),
    )
    assert (untimed.exit_code, "no times" in untimed.stderr) == (2, True)
    assert (onto_itself.exit_code, "being exported" in onto_itself.stderr) == (2, True)
    assert (Path("perfetto.json").read_text(), path.read_bytes()) == ("mine", before)
    assert not list(Path().glob(".export-*"))
