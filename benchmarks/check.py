"""`tracekit check` and start-up, as whole processes.

A command and its baseline take turns. A row gives their best times or their medians, whichever is
less favourable, and its name gives the spread of the ratio over the turns.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

from benchmarks import calls
from benchmarks.processes import _BARE_PASS, Cost, python
from benchmarks.rows import Row
from tests.logs import STANDARD, Log, imported

_TURNS = 5
_DISTINCT = 4  # the other traces of a folder are copies, which saves writing them

Command = Callable[[], Cost]


def _check(path: Path) -> Command:
    return partial(python, "-m", "tracekit", "check", path, runs=1)


def _bare(folder: Path) -> Command:
    return partial(python, "-c", _BARE_PASS, folder, runs=1)


def _folder(scratch: Path, traces: int, events: int, runs: bool = True) -> Path:
    folder = scratch / f"{traces}x{events}-{'runs' if runs else 'lines'}"
    for seed in range(traces):
        if seed < _DISTINCT:
            calls.write_trace(folder / f"{seed}.jsonl", events, seed, runs)
        else:
            shutil.copy(folder / f"{seed % _DISTINCT}.jsonl", folder / f"{seed}.jsonl")
    return folder


def _tool_calls(folder: Path, count: int) -> Path:
    log = Log(STANDARD)
    for call_id in map("c{}".format, range(count)):
        log.user().call(call_id).turn().result(call_id).say().turn()
    return imported(log.write(folder / "log.jsonl"), folder / str(count))


def _row(
    what: str, ours: Command, baseline: Command, target: float | None, turns: int = _TURNS
) -> Row:
    pairs = [(ours().seconds, baseline().seconds) for _ in range(turns)]
    ratios = [measured / base for measured, base in pairs]
    what += f" ({min(ratios):.2f}–{max(ratios):.2f}×)"
    ways = ([*map(way, zip(*pairs, strict=True))] for way in (min, median))
    return max((Row(what, *both, "s", target) for both in ways), key=lambda row: row.ratio)


@contextmanager
def _one_core() -> Iterator[None]:
    """Where the system cannot pin a process, a folder's row is for all cores."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def run(scratch: Path) -> list[Row]:
    # An installed package has its bytecode, so no run but the first may compile it.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    with mock.patch.dict(os.environ, compiled):
        return [*_speed(scratch)]


def _speed(scratch: Path) -> Iterator[Row]:
    minutes = 10 * calls.EVENTS_PER_MINUTE
    long, short = _folder(scratch, 1, 1_000_000), _folder(scratch, 1, 100_000)
    many, few = _folder(scratch, 500, 2000), _folder(scratch, 50, 2000)
    day = _folder(scratch, 60, minutes)
    sdk = partial(python, "-c", "import google.genai", runs=1)
    for warm_up in _check(few), _bare(few), sdk:
        warm_up()
    with _one_core():
        for what, folder, shape in (
            ("one trace of 1M events", long, (1, 1_000_000)),
            ("60 ten-minute calls", day, (60, minutes)),
            ("500 calls of 35 s", many, (500, 2000)),
        ):
            bare = _bare(_folder(scratch, *shape, runs=False))
            yield _row(f"check on one core, {what}", _check(folder), bare, 1.0)
        yield _row("check at 10× the events", _check(long), _check(short), 12, 1)
        yield _row("check at 10× the traces", _check(many), _check(few), 12, 1)
        tools = (_check(_tool_calls(scratch, count)) for count in (5000, 500))
        yield _row("check at 10× the calls in a trace", *tools, 12, 1)
    on_one_core = _one_core()(_check(day))
    yield _row(
        "check on all cores against one, 60 ten-minute calls", _check(day), on_one_core, None, 3
    )
    memory = (_check(folder)().megabytes for folder in (long, short))
    yield Row("check's memory at 10× the events", *memory, "MB", 1.5)
    yield _row("import tracekit", partial(python, "-c", "import tracekit", runs=1), sdk, 0.2, 2)
    yield _row("tracekit --help", partial(python, "-m", "tracekit", "--help", runs=1), sdk, 0.4, 2)
