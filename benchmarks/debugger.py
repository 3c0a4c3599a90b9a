"""The debugger on a one-hour synthetic call of 200,000 events, in a headless 160x48 terminal.

First screen: the time from opening the file to the first drawn frame, against a call of 300
events; the median of nine, with imports done beforehand so that they do not hide the difference.
Step: the CPU time of a real key press and its redraw, over 100 presses of Left from the end and
of Right from the start. Memory: the peak resident size of a fresh process (Linux) that reads the
whole call, then steps, filters and searches.
"""

import asyncio
import gc
import multiprocessing
import re
import time
from pathlib import Path
from statistics import median

from textual.pilot import Pilot

from benchmarks.calls import write_trace
from benchmarks.rows import Row
from tracekit.query.selection import Selection
from tracekit.tui.launch import prepare
from tracekit.tui.screens.debugger import Debugger

EVENTS = 200_000
_SHORT = 300
_PRESSES = 100
_SIZE = (160, 48)


def run(scratch: Path) -> list[Row]:
    long = write_trace(scratch / "debugger" / "long.jsonl", EVENTS, seed=1)
    short = write_trace(scratch / "debugger" / "short.jsonl", _SHORT, seed=1)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        long_ms, short_ms = pool.apply(_first_screens, (long, short))
        back_ms, forward_ms, peak_mb = pool.apply(_session, (long,))
    return [
        Row("view: first screen, one hour against a short call", long_ms, short_ms, "ms", 1.5),
        Row(
            "view: step back at the end against forward at the start", back_ms, forward_ms, "ms", 2
        ),
        Row("view: peak memory on one hour against the limit", peak_mb, 400, "MB", 1),
    ]


def _first_screens(long: Path, short: Path) -> tuple[float, float]:
    rounds = [(_first_screen(long), _first_screen(short)) for _ in range(9)]
    return median(ms for ms, _ in rounds), median(ms for _, ms in rounds)


def _first_screen(path: Path) -> float:
    gc.collect()  # or this one would pay for clearing the last away
    start = time.perf_counter()
    app, taken = prepare(Selection(path.parent, only=[path]), [path]), []

    async def look(pilot: Pilot[object]) -> None:
        drawn = asyncio.Event()
        app.screen.call_after_refresh(drawn.set)
        await drawn.wait()
        taken.append(time.perf_counter() - start)
        assert "setupComplete" in app.export_screenshot()
        app.exit()

    app.run(headless=True, size=_SIZE, auto_pilot=look)
    return taken[0] * 1000


def _session(path: Path) -> tuple[float, float, float]:
    back, forward = asyncio.run(_steps(path))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert peak
    return back, forward, int(peak[1]) * 1024 / 1e6


async def _steps(path: Path) -> tuple[float, float]:
    app = prepare(Selection(path.parent, only=[path]), [path])
    async with app.run_test(size=_SIZE) as pilot:
        screen = app.screen
        assert isinstance(screen, Debugger)
        while not screen.scan.caught_up:
            await asyncio.sleep(0.1)
        assert len(screen.scan.events) == EVENTS

        async def cost(start: str, key: str) -> float:
            await pilot.press(start)
            row, used = screen.cursor.rows.number_of(screen.cursor.index), time.process_time()
            await pilot.press(*[key] * _PRESSES)
            assert abs(screen.cursor.rows.number_of(screen.cursor.index) - row) == _PRESSES
            return (time.process_time() - used) * 1000 / _PRESSES

        forward, back = await cost("home", "right"), await cost("end", "left")
        await pilot.press(*"/-empty", "enter", *"fnowhere", "enter")
        return back, forward
