"""What recording costs a real SDK client, with the server in another process.

Recorded and unrecorded runs alternate, and each figure is the median of its runs. CPU is the whole
client process, writer thread included, from when every call is connected until its trace is on
disk. The recorded client watches `busy` and `pending`. Lag is how late a 5 ms sleep wakes.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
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


def _compared(scratch: Path, figure: str, runs: int, *shape: float) -> tuple[float, float]:
    folder, found = scratch / "recorded", ([], [])
    with _server(scratch) as (url, environment):
        for _ in range(runs):
            for results, extra in zip(found, ([folder], []), strict=True):
                command = [*_END, "client", url, *map(str, shape), *extra]
                results.append(
                    json.loads(subprocess.check_output(command, env=environment))[figure]
                )
    assert not any(one.rule == "trace-gap" for one in tracekit.check(folder).findings)
    shutil.rmtree(folder)
    return median(found[0]), median(found[1])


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
    lag, unrecorded = _compared(scratch, "lag_ms", 3, 100, 15, 1)
    return [
        Row(
            "client CPU, 20 real-time calls", *_compared(scratch, "cpu_s", 3, 20, 15, 1), "s", 1.25
        ),
        Row("client CPU, one real-time call", *_compared(scratch, "cpu_s", 3, 1, 15, 1), "s", 1.25),
        Row(
            "client CPU, one call flat out", *_compared(scratch, "cpu_s", 5, 1, 300, 1e6), "s", 1.25
        ),
        Row("loop lag p99, 100 real-time calls", lag, unrecorded, "ms", 1 + 2 / unrecorded),
        Row("most lost to kill -9, against the limit", _lost_to_kill(scratch), 250, "ms", 1),
        Row("hashed trace of 10 minutes, against the wire", *_sizes(scratch), "MB", 0.25),
    ]
