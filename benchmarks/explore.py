"""`tracekit explore`: the virtual clock against real time, and ten times the runs."""

import asyncio
import os
import sys
import time
from pathlib import Path
from statistics import mean

import orjson

import tracekit
from benchmarks.processes import python
from benchmarks.rows import Row
from tracekit.cli.recording import ready_to_record
from tracekit.protocol.caller.dialects import PCM, TWILIO, Dialect
from tracekit.replay.explore.generate import Generator
from tracekit.replay.explore.grammar import Grammar
from tracekit.replay.explore.moves import possible_calls
from tracekit.replay.explore.search import REAL_TIME_JOBS_PER_CORE
from tracekit.replay.harness.runner import Runner
from tracekit.replay.judge.tester import Tester
from tracekit.replay.judge.verdict import Result
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.steps import Script
from tracekit.replay.script.tools import Tool
from tracekit.settings import Settings

CLIENT = (sys.executable, str(Path(__file__).parents[1] / "samples" / "clients" / "agent.py"))
TOOLS = (Tool("refund", {"invoice_id": "INV-1"}), Tool("lookup_invoice", {"invoice_id": "INV-2"}))
BRIDGE = (sys.executable, str(Path(__file__).parents[1] / "samples" / "bridges" / "bridge.py"))
CORES = os.cpu_count() or 1
ORDERS, ROUNDS, FEW_RUNS, BRIDGE_ORDERS = 8, 10, 60, 40


async def _seconds_each(scratch: Path, virtual: bool, rounds: int, jobs: int) -> float:
    """From an order's start to its verdict, on average, with `jobs` of them under way."""
    generator = Generator(Grammar(extended_thinking=True), possible_calls(TOOLS), seed=1)
    injects = frozenset(["pending-call-at-idle"])
    orders = [Script("order", generator.order(), injects=injects) for _ in range(ORDERS)]
    options, slots = ready_to_record(scratch, None, None, None), asyncio.Semaphore(jobs)
    async with Runner(CLIENT, options, timeout=60, virtual=virtual) as runner:
        tester = Tester(runner, Directions(TOOLS), Settings())

        async def timed(order: Script) -> float:
            async with slots:
                began = time.perf_counter()
                verdict = await tester.run(order, scratch / "traces", follow_changes=False)
                assert (verdict.result, verdict.outcome.virtual) == (Result.PASS, virtual), verdict
                return time.perf_counter() - began

        times = await asyncio.gather(*map(timed, orders * rounds))
    return sum(times) / len(times)


async def _bridge_seconds_each(scratch: Path, dialect: Dialect) -> tuple[float, float]:
    """For an order on one core, and the length of the call that it plays."""
    generator = Generator(Grammar(False, has_caller=True, dialled=True), [], seed=1)
    orders = [Script("order", generator.order()) for _ in range(BRIDGE_ORDERS + 2)]
    async with Runner(BRIDGE, ready_to_record(scratch, None, None, None), timeout=20) as runner:
        tester, times, lengths = Tester(runner, Directions(caller=dialect), Settings()), [], []
        for order in orders:
            began = time.perf_counter()
            verdict = await tester.run(order, scratch / "traces", follow_changes=False)
            times.append(time.perf_counter() - began)
            assert verdict.result is not Result.FAIL and verdict.outcome.virtual, verdict
            lengths.append(tracekit.load(verdict.outcome.traces[0]).events[-1].t_ms / 1000)
    return mean(times[2:]), mean(lengths[2:])  # the first runs import the app's libraries


def _bridge_rows(scratch: Path) -> list[Row]:
    rows = []
    for dialect in (PCM, TWILIO):
        seconds, length = asyncio.run(_bridge_seconds_each(scratch, dialect))
        what = f"`explore`, a FastAPI bridge, {dialect.name} ({1 / seconds:.1f} orders a second)"
        rows.append(Row(f"{what}, against real time", seconds * 1000, length * 1000, "ms", None))
    return rows


def run(scratch: Path) -> list[Row]:
    side_by_side = REAL_TIME_JOBS_PER_CORE
    virtual = asyncio.run(_seconds_each(scratch, True, ROUNDS, CORES))
    real = asyncio.run(_seconds_each(scratch, False, 1, CORES * side_by_side))
    flags = [
        word
        for tool in TOOLS
        for word in ("--tool", tool.name, "--args", orjson.dumps(tool.args).decode())
    ]
    command = ("-m", "tracekit", "explore", "--seed", 1, "--out", scratch / "faults", *flags)
    few, many = (
        python(*command, "--dir", scratch, "--runs", runs, "--", *CLIENT, runs=1)
        for runs in (FEW_RUNS, 10 * FEW_RUNS)
    )
    rate = f"`explore`, an order on one core ({1 / virtual:.0f} a second)"
    scale = f"`explore`, {10 * FEW_RUNS} orders against {FEW_RUNS}"
    return [
        Row(f"{rate}, against real time", virtual * 1000, real * 1000, "ms", 0.01),
        Row(
            f"The same, against real time with {side_by_side} side by side on each core",
            virtual * 1000,
            real * 1000 / side_by_side,
            "ms",
            0.01,
        ),
        *_bridge_rows(scratch),
        Row(f"{scale}: time", many.seconds, few.seconds, "s", 10),
        Row(f"{scale}: peak memory of any one process", many.megabytes, few.megabytes, "MB", 1.5),
    ]
