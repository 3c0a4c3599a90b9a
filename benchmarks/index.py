"""The index, through the real command in a process of its own.

Times are wall-clock, from the command's start to its exit, so they include Python's start and
every core's help. The baseline of the first index is one core reading the same calls with a line
for each frame, and parsing each with `orjson.loads`; the two take turns. Memory is the peak
resident size of the largest process. Each time is the best of a few runs, on files in the page
cache.
"""

import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from benchmarks.calls import write_trace
from benchmarks.processes import _BARE_PASS, Cost, python
from benchmarks.rows import Row
from tracekit.index.store import FOLDER

CALLS = 1000
EVENTS_PER_CALL = 2000
LONG_CALL_EVENTS = 100_000
QUERY = "SELECT model, count(*), max(duration_ms) FROM tool_calls GROUP BY model"


def run(scratch: Path) -> list[Row]:
    fleet, tenth, one = scratch / "fleet", scratch / "tenth", scratch / "one"
    paths = [fleet / f"{seed:04}.jsonl" for seed in range(CALLS)]
    short, long, old = scratch / "short", scratch / "long", scratch / "lines"
    with ProcessPoolExecutor() as pool:
        pool.submit(write_trace, long / "call.jsonl", 10 * LONG_CALL_EVENTS)
        pool.submit(write_trace, short / "call.jsonl", LONG_CALL_EVENTS)
        for runs, files in ((True, paths), (False, [old / path.name for path in paths])):
            given = files, repeat(EVENTS_PER_CALL), range(CALLS), repeat(runs)
            list(pool.map(write_trace, *given, chunksize=20))
    for folder, count in ((tenth, CALLS // 10), (one, 1)):
        folder.mkdir()
        for path in paths[:count]:
            shutil.copy(path, folder)
    turns = [
        (python("-c", _BARE_PASS, old, runs=1).seconds, _first_index(fleet, 1)) for _ in range(3)
    ]
    parsing, whole = map(min, zip(*turns, strict=True))
    part = _first_index(tenth, 2)
    longer, shorter = _first_index(long, 1), _first_index(short, 1)
    unchanged, single = (
        python("-m", "tracekit", "sql", QUERY, "--dir", folder) for folder in (fleet, one)
    )
    return [
        Row(f"First index of {CALLS:,} calls", whole.seconds, parsing, "s", 1.5),
        Row("`sql` on those with nothing changed", unchanged.seconds, single.seconds, "s", 2),
        Row("First index at ten times the traces", whole.seconds, part.seconds, "s", 12),
        Row("First index at ten times the events", longer.seconds, shorter.seconds, "s", 12),
        Row("Index memory at ten times the traces", whole.megabytes, part.megabytes, "MB", 1.5),
        Row("Index memory at ten times the events", longer.megabytes, shorter.megabytes, "MB", 1.5),
    ]


def _first_index(folder: Path, runs: int) -> Cost:
    costs = []
    for _ in range(runs):
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
        costs.append(python("-m", "tracekit", "index", "--dir", folder, runs=1))
    return min(costs)
