"""`tracekit why` against `tracekit check` on a ten-minute call, as whole processes."""

import os
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import calls
from benchmarks.check import _check, _row
from benchmarks.processes import python
from benchmarks.rows import Row

_OTHERS = 50


def run(scratch: Path) -> list[Row]:
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    events, rows = 10 * calls.EVENTS_PER_MINUTE, []
    alone = calls.write_trace(scratch / "alone" / "0.jsonl", events)
    for seed in range(1 + _OTHERS):
        calls.write_trace(scratch / "among" / f"{seed}.jsonl", events, seed)
    with mock.patch.dict(os.environ, compiled):
        for what, path in (
            ("why against check, a ten-minute call", alone),
            (f"the same, choosing among {_OTHERS} others", scratch / "among" / "0.jsonl"),
        ):
            why = partial(python, "-m", "tracekit", "why", path, "--dir", path.parent, runs=1)
            for warm_up in why, _check(path):
                warm_up()
            rows.append(_row(what, why, _check(path), 2))
    return rows
