"""`python -m benchmarks [NAME...]` prints a Markdown table, and exits 1 if a target is missed."""

import os
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

NAMES = (
    "recorder",
    "peer",
    "bridge",
    "pipecat",
    "lag",
    "storage",
    "proxy",
    "check",
    "why",
    "index",
    "debugger",
    "explore",
    "ship",
    "triage",
    "fleet",
    "html",
)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark named {unknown.pop()}; there are {', '.join(NAMES)}")
    missed = False
    print("| What | Measured | Baseline | Ratio | Target |\n|---|--:|--:|--:|--:|")
    for name in names or NAMES:
        with TemporaryDirectory(prefix="tracekit-bench-") as scratch:
            os.environ["TRACEKIT_HOME"] = str(Path(scratch, "home"))
            rows = import_module(f"benchmarks.{name}").run(Path(scratch))
        for row in rows:
            target = "" if row.target is None else f"≤ {row.target:.3g}×" + " (missed)" * row.missed
            figures = f"{row.measured:.3g} {row.unit} | {row.baseline:.3g} {row.unit}"
            print(f"| {row.what} | {figures} | {row.ratio:.2f}× | {target} |", flush=True)
            missed |= row.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
