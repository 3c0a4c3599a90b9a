"""Reads a block of lines at once, if they are exactly as the encoder wrote them.

This is the fast way through a trace. It gives up on anything unusual, and the reader then goes
line by line to find out what is wrong.
"""

import re
from itertools import groupby
from operator import itemgetter
from typing import Any

from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.runs import Run
from tracekit.trace.format import envelope, run_lines

_START = rb'\{"trace_id":"[^"]*+","seq":(\d{1,9}+),"t_ms":(\d{1,14}+(?:\.\d++)?|null),'
_RUN = (
    rb'"conn":(\d{1,9}+),"event":"run","kinds":"([^"]*+)","times":\[([^]]*+)\],'
    rb'"bytes":\[([^]]*+)\],"db":\[([^]]*+)\](?:,"data":\[([^]]*+)\]|,"sealed":"[^"]*+"|),'
    rb'"messages":'
)
# Any other line matches too, with empty groups, so that none is passed over.
_LINE = re.compile(rb'%s(?:%s|(?="conn":))(.*),"link":"[^"]*+"\}\n|.*\n' % (_START, _RUN))
_RUN_CONN = itemgetter(2)  # empty unless the line is a run
_CACHED_BYTES = 400
_CACHED_LINES = 8192
# Apart from its step and time, a short line is often one seen before.
_parsed: dict[bytes, tuple[Any, ...]] = {}
_new = tuple.__new__


def read_block(block: bytes, seq: int, version: int) -> tuple[list[Event | Run], int] | None:
    """The events and runs of a block that should start at step `seq`, and how many lines it has."""
    found = _LINE.findall(block)
    items: list[Event | Run] = []
    known = _parsed.get
    try:
        for conn, lines in groupby(found, _RUN_CONN):
            if conn:
                seq = _runs(items, seq, int(conn), list(lines))
                continue
            for step, t, _, _, _, _, _, _, rest in lines:
                if int(step) != seq:
                    return None
                t_ms, fields = None if t == b"null" else float(t), known(rest)
                if fields:
                    items.append(_new(Event, (seq, t_ms, *fields)))
                else:
                    items.append(_event(seq, t_ms, rest, version))
                seq += 1
    except ValueError:
        return None
    return items, len(found)


def _runs(items: list[Event | Run], seq: int, conn: int, lines: list[tuple[bytes, ...]]) -> int:
    """Add neighbouring lines as one run if they make one. Returns the step after them."""
    steps, _, _, *columns = zip(*lines, strict=True)
    try:
        run = run_lines.from_text(seq, conn, *columns)
    except ValueError:
        if len(lines) == 1:
            raise
        for line in lines:
            seq = _runs(items, seq, conn, [line])
        return seq
    following = seq + len(run.kinds)
    if int(steps[0]) != seq or int(steps[-1]) + len(columns[0][-1]) != following:
        raise ValueError("steps are missing")
    items.append(run)
    return following


def _event(seq: int, t_ms: float | None, rest: bytes, version: int) -> Event:
    line = envelope.parse_line(b"{%s}" % rest)
    conn, side, message = line["conn"], line.get("dir"), line.get("message")
    is_frame = type(message) is dict and side in ("client", "server") and type(conn) is int
    if is_frame and "at" not in line and 0 <= conn < 2**31:
        entry = _new(Entry, (t_ms, conn, side, None, message, None, ()))
    else:
        entry = envelope.stored_entry(line | {"t_ms": t_ms}, version)
    event = parse(seq, entry)
    if len(rest) <= _CACHED_BYTES and b'"at' not in rest:  # whose meaning depends on the version
        if len(_parsed) >= _CACHED_LINES:
            _parsed.clear()
        _parsed[rest] = event[2:]
    return event
