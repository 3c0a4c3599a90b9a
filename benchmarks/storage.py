"""What a call takes on disk, and what a `kill -9` loses.

The sizes are those of a synthetic ten-minute call, with its runs cut as often as the recorder cuts
them. The loss is the time from the last event on disk to the kill, at a random moment of a call.
"""

import time
from datetime import datetime
from pathlib import Path
from random import Random

import zstandard

import tracekit
from benchmarks import calls
from benchmarks.live_calls import Round, clients
from benchmarks.rows import Row


def _lost_to_kill(scratch: Path, kills: int = 10) -> float:
    """The most that any of five calls lost, in milliseconds."""
    dice, losses = Random(0), []
    with clients(scratch) as client:
        for folder in (scratch / f"killed-{number}" for number in range(kills)):
            victim = client(dir=folder)
            victim.connect(Round(5, 60))
            victim.start()
            time.sleep(0.5 + dice.random())
            victim.process.kill()
            killed = time.time()
            victim.process.wait()
            for trace in map(tracekit.load, folder.glob("*.jsonl")):
                started = datetime.fromisoformat(trace.header.started_at).timestamp()
                losses.append((killed - started) * 1000 - trace.events[-1].t_ms)
    return max(losses)


def run(scratch: Path) -> list[Row]:
    events = 10 * calls.EVENTS_PER_MINUTE
    old, new = (
        calls.write_trace(scratch / f"{runs}.jsonl", events, 0, runs).read_bytes()
        for runs in (False, True)
    )
    before, stored, shipped = len(old) / 1e6, len(new) / 1e6, len(zstandard.compress(new)) / 1e6
    return [
        Row("hashed trace of 10 minutes, against no runs", stored, before, "MB", 2.2 / before),
        Row("the same under zstd", shipped, before, "MB", 0.4 / before),
        Row("most lost to kill -9, against the limit", _lost_to_kill(scratch), 250, "ms", 1),
    ]
