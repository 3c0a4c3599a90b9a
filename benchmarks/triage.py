"""`tracekit triage` on a warm index, as a whole process, taking turns with `tracekit sql`.

The calls are short and synthetic, and about one in twelve has a fault. Of five turns, the figures
are those of the one with the middle ratio.
"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.processes import Cost, python
from benchmarks.rows import Row
from tests.index.calls import write_releases

CALLS = 10_000
QUERY = "SELECT rule, count(*) FROM findings GROUP BY rule"


def run(scratch: Path) -> list[Row]:
    whole, tenth = scratch / "whole", scratch / "tenth"
    with ProcessPoolExecutor() as pool:
        # With no new fault, `--by` does all of its work and exits 0.
        list(pool.map(write_releases, (whole, tenth), (CALLS, CALLS // 10), (0, 0), (False, False)))
    for folder in (whole, tenth):
        _command(folder, "index")
    turns = [
        (_command(whole, "triage", "--by", "release"), _command(whole, "sql", QUERY))
        for _ in range(5)
    ]
    triage, sql = sorted(turns, key=lambda turn: turn[0].seconds / turn[1].seconds)[2]
    small = min(_command(tenth, "triage", "--by", "release") for _ in range(3))
    return [
        Row(f"`triage` of {CALLS:,} calls, against `sql`", triage.seconds, sql.seconds, "s", 2),
        Row("`triage` at ten times the calls", triage.seconds, small.seconds, "s", 12),
        Row("`triage` memory at ten times the calls", triage.megabytes, small.megabytes, "MB", 2),
    ]


def _command(folder: Path, *arguments: str) -> Cost:
    return python("-m", "tracekit", *arguments, "--dir", folder, runs=1)
