"""What recording costs a real SDK client, with the server in another process.

CPU is the whole client process, writer thread included, from when every call is connected until
its trace is on disk. The recorded client watches `busy` and `pending`. It runs at the same time as
the unrecorded one, so that both meet the same machine; a row is the median of five such pairs.

Lag is how late a 5 ms sleep wakes. Those runs take turns, and a figure is the median of three.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

import orjson

import tracekit
from benchmarks import calls
from benchmarks.rows import Row

_END = [sys.executable, "-m", "benchmarks.live_calls"]


@contextmanager
def _server(scratch: Path) -> Iterator[tuple[str, dict[str, str]]]:
    authority = scratch / "authority.pem"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*_END, "server", authority], **pipes) as server:
        direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        yield server.stdout.readline().strip(), direct | {"SSL_CERT_FILE": str(authority)}


def _pairs(scratch: Path, runs: int, together: bool, *shape: float) -> list[list[dict]]:
    """The figures of a recorded and an unrecorded client, for each run."""
    folder, pairs = scratch / "recorded", []
    with _server(scratch) as (url, environment), ThreadPoolExecutor(1 + together) as pool:
        command = [*_END, "client", url, *map(str, shape)]
        for _ in range(runs):
            outputs = pool.map(
                partial(subprocess.check_output, env=environment), [[*command, folder], command]
            )
            pairs.append([*map(json.loads, outputs)])
    assert not any(one.rule == "trace-gap" for one in tracekit.check(folder).findings)
    shutil.rmtree(folder)
    return pairs


def _cpu(scratch: Path, what: str, *shape: float) -> Row:
    pairs = _pairs(scratch, 5, True, *shape)
    rows = [Row(what, *(one["cpu_s"] for one in pair), "s", 1.25) for pair in pairs]
    return sorted(rows, key=lambda row: row.ratio)[len(rows) // 2]


def _lag(scratch: Path, count: int) -> Row:
    sides = zip(*_pairs(scratch, 3, False, count, 10, 1), strict=True)
    recorded, unrecorded = (median(one["lag_ms"] for one in side) for side in sides)
    what = f"loop lag p99, {count} real-time calls"
    return Row(what, recorded, unrecorded, "ms", 1 + 2 / unrecorded)


def _lost_to_kill(scratch: Path, kills: int = 12) -> float:
    """The most time between the last event on disk and a `kill -9`, in milliseconds."""
    dice, folder, losses = Random(0), scratch / "killed", []
    with _server(scratch) as (url, environment):
        for _ in range(kills):
            command = [*_END, "client", url, "1", "60", "1", folder]
            with subprocess.Popen(command, env=environment) as client:
                while len(paths := sorted(folder.glob("*.jsonl"), key=os.path.getmtime)) < 2:
                    time.sleep(0.05)
                time.sleep(0.5 + dice.random())
                client.kill()
                killed = time.time()
            trace = tracekit.load(paths[-1])
            started = datetime.fromisoformat(trace.header.started_at).timestamp()
            losses.append((killed - started) * 1000 - trace.events[-1].t_ms)
            shutil.rmtree(folder)
    return max(losses)


def _sizes(scratch: Path) -> tuple[float, float]:
    events = 10 * calls.EVENTS_PER_MINUTE
    wire = sum(len(orjson.dumps(entry.body)) for entry in calls.frames(events))
    return calls.write_trace(scratch / "size.jsonl", events).stat().st_size / 1e6, wire / 1e6


def run(scratch: Path) -> list[Row]:
    return [
        _cpu(scratch, "client CPU, 20 real-time calls", 20, 12, 1),
        _cpu(scratch, "client CPU, one real-time call", 1, 12, 1),
        _cpu(scratch, "client CPU, one call flat out", 1, 300, 1e6),
        _lag(scratch, 25),
        _lag(scratch, 100),
        Row("most lost to kill -9, against the limit", _lost_to_kill(scratch), 250, "ms", 1),
        Row("hashed trace of 10 minutes, against the wire", *_sizes(scratch), "MB", 0.25),
    ]
