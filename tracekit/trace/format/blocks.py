"""Reads a block of lines at once, if they are exactly as the encoder wrote them.

This is the fast way through a trace. It gives up on anything unusual, and the reader then goes
line by line to find out what is wrong.
"""

import re
from itertools import groupby
from operator import itemgetter
from typing import Any

from tracekit.protocol.event import Event, parse
from tracekit.protocol.runs import Run
from tracekit.trace.format import envelope, run_lines

_START = rb'\{"trace_id":"[^"]*+","seq":(\d{1,9}+),"t_ms":(\d{1,14}+(?:\.\d++)?|null),'
_RUN = (
    rb'"conn":(\d{1,9}+),"event":"run","kinds":"([^"]*+)","times":\[([^]]*+)\],'
    rb'"bytes":\[([^]]*+)\],"db":\[([^]]*+)\](?:,"data":\[([^]]*+)\]|,"sealed":"[^"]*+"|),'
    rb'"messages":'
)
_LINE = re.compile(rb'%s(?:%s|(?="conn":))(.*),"link":"[^"]*+"\}\n' % (_START, _RUN))
_RUN_CONN = itemgetter(2)  # empty for any other line
_CACHED_BYTES = 400
_CACHED_LINES = 8192
# Apart from its step and time, a short line is often one seen before.
_parsed: dict[bytes, tuple[Any, ...]] = {}
_new = tuple.__new__


def read_block(block: bytes, seq: int, version: int) -> tuple[list[Event | Run], int] | None:
    """The block's events and runs, which must start at step `seq`, and the step after them."""
    found = _LINE.findall(block)
    if len(found) != block.count(b"\n"):
        return None
    items: list[Event | Run] = []
    known = _parsed.get
    try:
        for conn, lines in groupby(found, _RUN_CONN):
            if conn:
                steps, _, _, *columns = zip(*lines, strict=True)
                run = run_lines.from_text(seq, int(conn), *columns)
                items.append(run)
                if int(steps[0]) != seq or int(steps[-1]) + len(columns[0][-1]) != seq + len(
                    run.kinds
                ):
                    return None
                seq += len(run.kinds)
                continue
            for line in lines:
                t_ms = None if line[1] == b"null" else float(line[1])
                if int(line[0]) != seq:
                    return None
                fields = known(line[-1])
                items.append(
                    _new(Event, (seq, t_ms, *fields))
                    if fields
                    else _event(seq, t_ms, line[-1], version)
                )
                seq += 1
    except ValueError:
        return None
    return items, seq


def _event(seq: int, t_ms: float | None, rest: bytes, version: int) -> Event:
    line = envelope.parse_line(b"{%s}" % rest)
    line["t_ms"] = t_ms
    event = parse(seq, envelope.stored_entry(line, version))
    if len(rest) <= _CACHED_BYTES and b'"at' not in rest:
        if len(_parsed) >= _CACHED_LINES:
            _parsed.clear()
        _parsed[rest] = event[2:]
    return event
