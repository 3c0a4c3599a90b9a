"""Input past a limit is refused in one line, under a cap on memory and processor time."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from tests.logs import STANDARD, Log, imported
from tracekit.trace.limits import MIB

resource = pytest.importorskip("resource")

OPENING = b'{"dir": "client", "message": {"setup": {}}}\n'
NESTED = b'{"dir": "server", "message": {"x": ' + b"[" * 5000 + b"]" * 5000 + b"}}\n"


def trace_then(more):
    header = imported(Log(STANDARD).write()).read_bytes().splitlines(keepends=True)[0]
    return header + more


INPUTS = {
    "a long line": (lambda: OPENING + b"a" * (17 * MIB), "line 2: it is over 16 MiB"),
    "a long line in a trace": (lambda: trace_then(b"a" * (70 * MIB)), "a line is over 64 MiB"),
    "a large frame": (lambda: b">1 " + b'"aaaaaaa",\n' * (2 * MIB), "a frame is over 16 MiB"),
    "deep nesting": (lambda: OPENING + NESTED, "line 2: JSON is nested more than 100 deep"),
    "deep nesting in a trace": (lambda: trace_then(NESTED), "line 2: JSON is nested"),
    "a zip bomb": (lambda: gzip.compress(OPENING) + gzip.compress(b"\n" * MIB) * 2000, "unzips"),
    "a zipped line": (lambda: gzip.compress(OPENING) + gzip.compress(b"a" * MIB) * 2000, "over"),
    "endless damage": (lambda: OPENING + b"x\n" * MIB, "more than 1000 lines are damaged"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (600 * MIB, 600 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("name", INPUTS)
def test_it_is_refused(name):
    make, refusal = INPUTS[name]
    Path("input").write_bytes(make())
    command = [sys.executable, "-m", "tracekit", "check", "input"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    Path("input").unlink()
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert refusal in result.stderr
