"""Input past a limit is refused in one line, and in little memory."""

import gzip
import tracemalloc
from pathlib import Path

import pytest
import zstandard

from tests.logs import STANDARD, Log, imported
from tracekit.trace import limits
from tracekit.trace.limits import MIB

OPENING = b'{"dir": "client", "message": {"setup": {}}}\n'
NESTED = b'{"dir": "server", "message": {"x": ' + b"[" * 5000 + b"]" * 5000 + b"}}\n"


def trace_then(more):
    header = imported(Log(STANDARD).write()).read_bytes().splitlines(keepends=True)[0]
    return header + more


def bomb(module, byte):
    return module.compress(OPENING) + module.compress(byte * MIB) * 2000


INPUTS = {
    "a long line": (
        lambda: OPENING + b'{"dir": "server", "message": {"x": [%s1]}}\n' % (b"1," * 9 * MIB),
        "line 2: it is over 16 MiB",
    ),
    "a long line in a trace": (lambda: trace_then(b"a" * (65 * MIB)), "a line is over 64 MiB"),
    "a large frame": (lambda: b">1 " + (b'"%s",\n' % (b"a" * MIB)) * 17, "a frame is over 16 MiB"),
    "deep nesting": (lambda: OPENING + NESTED, "line 2: JSON is nested more than 100 deep"),
    "deep nesting in a trace": (lambda: trace_then(NESTED), "line 2: JSON is nested"),
    "deep nesting after a NaN": (lambda: OPENING + NESTED.replace(b"[", b"[NaN,"), "nested"),
    "a gzip bomb": (lambda: bomb(gzip, b"\n"), "unzips"),
    "a zstd bomb": (lambda: bomb(zstandard, b"\n"), "unzips"),
    "a gzipped line": (lambda: bomb(gzip, b"a"), "over 16 MiB"),
    "a line under zstd": (lambda: bomb(zstandard, b"a"), "over 16 MiB"),
    "endless damage": (lambda: OPENING + b"x\n" * MIB, "more than 1000 lines are damaged"),
}


@pytest.mark.parametrize("name", INPUTS)
def test_it_is_refused(name, cli, monkeypatch):
    monkeypatch.setattr(limits, "UNZIPPED_BYTES", 40 * MIB)
    make, refusal = INPUTS[name]
    cli("check", Log(STANDARD).write())  # imports are slow while memory is traced
    Path("input").write_bytes(make())
    tracemalloc.start()
    try:
        result = cli("check", "input")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        Path("input").unlink()
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1), result.stderr
    assert refusal in result.stderr
    assert peak < (200 if "64" in refusal else 70) * MIB


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_the_depth_limit_is_exact(opening):
    def nested(depth):
        return opening * depth + "1" + ("]" if opening == "[" else "}") * depth

    assert limits.loads(nested(limits.DEPTH + 1))  # the outermost is the message itself
    with pytest.raises(limits.OverLimit):
        limits.loads(nested(limits.DEPTH + 2))
