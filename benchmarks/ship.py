"""`tracekit ship --delete` into a folder, as a whole process with its start-up.

Each call is checked by the rules, compressed, and written and synced to the disk. No network is in
it: a bucket adds its round trip, sixteen uploads at a time. The baseline only compresses and
writes the same files. Each figure is the worse of two turns.
"""

import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from benchmarks.calls import EVENTS_PER_MINUTE, write_trace
from benchmarks.processes import Cost, python
from benchmarks.rows import Row
from tests.index.calls import write_releases
from tracekit.ship.upload import LEVEL

CALLS, MINUTES = 300, 3
SHORT_CALLS = 3000

_BARE = f"""
import pathlib, sys, zstandard
for path in pathlib.Path(sys.argv[1]).glob("*.jsonl"):
    pathlib.Path(sys.argv[2]).write_bytes(zstandard.compress(path.read_bytes(), {LEVEL}))
"""


def run(scratch: Path) -> list[Row]:
    calls, long = scratch / "calls", scratch / "long"
    paths = [calls / f"{seed}.jsonl" for seed in range(CALLS)]
    with ProcessPoolExecutor() as pool:
        for count in (SHORT_CALLS, SHORT_CALLS // 10):
            pool.submit(write_releases, scratch / str(count), count)
        list(pool.map(write_trace, paths, repeat(MINUTES * EVENTS_PER_MINUTE), range(CALLS)))
    turns = [
        (_ship(calls).seconds, python("-c", _BARE, calls, scratch / "bare", runs=1).seconds)
        for _ in range(2)
    ]
    rates = [CALLS / seconds for seconds in max(turns, key=lambda turn: turn[0])]
    many, few = (_ship(scratch / str(count)) for count in (SHORT_CALLS, SHORT_CALLS // 10))
    write_trace(long / "call.jsonl", 10 * EVENTS_PER_MINUTE)
    _ship(long)
    [shipped] = (scratch / "out").glob("*/*.zst")
    return [
        Row(f"Calls of {MINUTES} minutes shipped a second", *rates, "calls", None),
        Row("A ten-minute `hashed` trace, shipped", shipped.stat().st_size / 1e6, 0.4, "MB", 1),
        Row("`ship` at ten times the traces", many.seconds, few.seconds, "s", 12),
        Row("`ship` memory at ten times the traces", many.megabytes, few.megabytes, "MB", 1.5),
    ]


def _ship(folder: Path) -> Cost:
    traces, out = folder.with_name("traces"), folder.with_name("out")
    for used in (traces, out):
        shutil.rmtree(used, ignore_errors=True)
    shutil.copytree(folder, traces)
    return python("-m", "tracekit", "ship", out, "--delete", "--dir", traces, runs=1)
