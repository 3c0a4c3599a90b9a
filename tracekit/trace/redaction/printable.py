"""Close reasons and errors that are safe to print, whatever the file holds.

They go into findings, and from there into CI logs. So the parts of such an event have what a
`hashed` trace would keep, with "…" for the rest. Its body stays as the file has it.
"""

from collections import deque
from typing import Any

from tracekit.protocol import parts as p
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.runs import Run
from tracekit.protocol.values import TOKEN
from tracekit.trace.redaction.reasons import RECENT_TEXTS
from tracekit.trace.redaction.redactor import Redactor

_SETUPS = {p.Setup.kind, p.ContextUpdate.kind}
_SAID = {p.ClientContent.kind, p.RealtimeText.kind, p.InputTranscript.kind}


class PrintableReasons:
    """For one trace, whose events go through `of` in order."""

    def __init__(self) -> None:
        # Most calls end with no reason, so the redactor sees earlier frames only when one comes.
        self._redactor = Redactor(bytes(32))
        self._setups: deque[Event] = deque(maxlen=RECENT_TEXTS)
        self._said: deque[Event] = deque(maxlen=RECENT_TEXTS)

    def of(self, item: Event | Run) -> Event | Run:
        if isinstance(item, Run):
            return item
        if item.kind in _SAID:
            self._said.append(item)
        elif item.kind in _SETUPS:
            self._setups.append(item)
        if not _has_reason(item):
            return item
        while earlier := self._setups or self._said:
            self._redactor.entry(_entry(earlier.popleft()))
        hashed = self._redactor.entry(_entry(item))
        parts = parse(item.seq, hashed._replace(body=_elided(hashed.body))).parts
        return item._replace(parts=parts)


def _has_reason(event: Event) -> bool:
    if event.name is None:
        return "error" in event.body
    return event.name == "close" and bool(event.body.get("reason"))


def _entry(event: Event) -> Entry:
    return Entry(event.t_ms, event.conn, event.dir, event.name, event.body)


def _elided(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _elided(child) for key, child in value.items()}
    return TOKEN.sub("…", value) if isinstance(value, str) else value
