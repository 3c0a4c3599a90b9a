"""Timing a whole process, start-up included."""

import os
import subprocess
import sys
from typing import NamedTuple

_BARE_PASS = """
import orjson, pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob("*.jsonl"):
    with path.open("rb") as file:
        for line in file:
            orjson.loads(line)
"""
# A child starts with its parent's peak memory, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def python(*arguments: object, runs: int = 5) -> Cost:
    """The best of some runs of the interpreter."""
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, arguments)]
    seconds, peak = min(
        tuple(map(float, subprocess.check_output(command).split())) for _ in range(runs)
    )
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def bare_pass(folder: os.PathLike[str]) -> Cost:
    return python("-c", _BARE_PASS, folder)
