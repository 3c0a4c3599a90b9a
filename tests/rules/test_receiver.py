"""Who is blamed when a frame waits, by what held the event loop meanwhile."""

import pytest

from tests.logs import STANDARD, Log

APP = [{"file": "app.py", "line": 7, "function": "lookup", "checksum": "0badc0de"}]
LIBRARY = [{"file": "onnx/load.py", "line": 9, "function": "load"}]


def stalls(*blocks, waited_ms=None):
    log = Log(STANDARD).app("read_late", waited_ms=0)  # shows that this log reports waits
    for blocked_ms, by, at in blocks:
        log.wait(blocked_ms).app(
            "loop_blocked", blocked_ms=blocked_ms, by=by, neighbour="n1", at=at
        )
    if waited_ms:
        log.app("read_late", waited_ms=waited_ms)
    found = [one for one in log.findings() if one.rule == "receiver-stalled"]
    return [(one.severity, one.at[0].line if one.at else None) for one in found]


@pytest.mark.parametrize(
    ("blocks", "waited_ms", "expected"),
    [
        ([(1500, "self", APP)], None, [("warning", 7)]),
        ([(1500, "self", APP)], 1400, [("warning", 7)]),
        ([(1500, None, APP)], 1400, [("warning", 7)]),
        ([(1500, "neighbour", APP)], 1400, [("info", 7)]),
        ([(600, "neighbour", APP)] * 2, 1200, [("info", 7)]),
        ([(600, "self", APP)], None, []),
        ([(1500, "self", LIBRARY)], None, []),
        ([(1500, "self", LIBRARY)], 1400, [("warning", 9)]),
        ([(1500, "neighbour", APP)], 9000, [("info", 7), ("warning", None)]),
    ],
)
def test_a_stall_is_reported_once_and_to_the_call_at_fault(blocks, waited_ms, expected):
    assert stalls(*blocks, waited_ms=waited_ms) == expected
