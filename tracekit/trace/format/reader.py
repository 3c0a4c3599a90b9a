"""Reads our own format: while it is being written, after a crash, and around damage."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.shape import Json
from tracekit.protocol.values import string
from tracekit.trace import limits, lines
from tracekit.trace.format import envelope
from tracekit.trace.format.chain import Chain
from tracekit.trace.format.header import VERSION, Header, parse_header
from tracekit.trace.format.sealing import Seal

_LINE = re.compile(
    rb'\{"trace_id":"[^"]*+","seq":(\d{1,9}+),"t_ms":(\d{1,14}+(?:\.\d++)?|null),'
    rb'("conn":.*),"link":"[^"]*+"\}\n'
)
_CACHED_BYTES = 400
_CACHED_LINES = 8192
_parsed: dict[bytes, tuple[Any, ...]] = {}


def read_header(path: Path, line: Json) -> Header:
    version = line.get("version")
    if type(version) is not int or version < 1:
        raise TracekitError(f"{path}: the header has no valid format version")
    if version > VERSION:
        raise TracekitError(
            f"{path}: format version {version} is newer than this tracekit reads ({VERSION}); "
            "upgrade tracekit"
        )
    header = parse_header(line, "unknown", string(line.get("source")) or "tap")
    return replace(header, version=version, content=string(line.get("content")) or "hashed")


class TraceReader:
    """Each call to `events` goes on from where the last one stopped."""

    def __init__(self, path: Path, seal: Seal | None = None) -> None:
        self.finished = False  # the last line read was a footer
        self.torn = False
        self.damage: tuple[int, str] | None = None  # the first bad line, and why
        self.footer: tuple[bytes, Chain] | None = None  # with the chain before it
        self.line_number = 0
        self._path = path
        self._seal = seal
        self._chain = Chain()
        self._offset = 0
        self._seq = -1  # until the header
        self._t_ms: float | None = None
        self._damaged_lines = 0
        self._in_damage = False

    def events(self) -> Iterator[list[Event]]:
        """A batch at a time. Run it to its end before calling it again."""
        self.finished = self.torn = False
        self.footer = None
        for block in lines.blocks(self._path, self._offset):
            try:
                yield self._block(block)
            except limits.OverLimit as error:
                raise TracekitError(f"{self._path}: line {self.line_number + 1}: {error}") from None

    def no_footer(self) -> Event:
        entry = Entry(self._t_ms, 0, "recorder", "no_footer", {"torn": self.torn})
        return parse(self._seq + 1, entry)

    def _block(self, block: bytes) -> list[Event]:
        events: list[Event] = []
        if self._seq < 0:
            header, newline, block = block.partition(b"\n")
            events += self._slowly(header + newline)
        last = block.rfind(b"\n", 0, -1) + 1
        quick = None if self.damage or self._seal or self.finished else self._quickly(block[:last])
        if quick is None:
            return events + self._slowly(block)
        return events + quick + self._slowly(block[last:])

    def _quickly(self, block: bytes) -> list[Event] | None:
        """Lines exactly as the encoder wrote them. Apart from its step and time, a line of audio
        is nearly always one seen before, so it is looked up instead of parsed."""
        found, chain = _LINE.findall(block), self._chain.copy()
        if b',"at":[' in block:
            return None
        if not found or len(found) != block.count(b"\n") or not chain.follow(block):
            return None
        if (int(found[0][0]), int(found[-1][0])) != (self._seq + 1, self._seq + len(found)):
            return None
        new, known = tuple.__new__, _parsed.get
        try:
            events = [
                new(Event, (seq, None if t == b"null" else float(t), *(known(rest) or _rest(rest))))
                for seq, (_, t, rest) in enumerate(found, self._seq + 1)
            ]
        except ValueError:
            return None
        self._chain, self._seq, self._t_ms = chain, events[-1].seq, events[-1].t_ms
        self._offset += len(block)
        self.line_number += len(found)
        return events

    def _slowly(self, block: bytes) -> list[Event]:
        events: list[Event] = []
        for raw in io.BytesIO(block):
            line = lines.clean(raw)
            if line and not raw.endswith(b"\n") and not _is_whole(line):
                self.torn = not self.finished
                if self.finished:
                    events += self._damaged("there is text after the footer")
                break
            if line:
                events += self._line(line + b"\n")
            # A resumed trace has its footer replaced, so the next read starts before it.
            if not self.finished:
                self._offset += len(raw)
                self.line_number += 1
        return events

    def _line(self, raw: bytes) -> list[Event]:
        if self.finished:
            return self._damaged("there is text after the footer")
        chain = self._chain.copy()
        linked = self.damage is not None or chain.follow(raw)
        try:
            line = envelope.parse_line(raw)
            seq = 0 if self._seq < 0 else envelope.whole(line, "seq", 0)
            ends = line.get("event") == "footer" and "dir" not in line
            entry = None if self._seq < 0 or ends else self._unsealed(seq, line)
        except limits.OverLimit:
            raise
        except ValueError as error:
            return self._damaged(str(error))
        if seq <= self._seq:
            return self._damaged("it is out of order")
        events = []
        if seq > self._seq + 1 and not (entry and entry.name == "gap"):
            events = self._damaged(f"steps {self._seq + 1} to {seq - 1} are missing before it")
        elif not linked:
            events = self._damaged("it does not match the hash chain")
        self._in_damage = False
        if ends:
            self.finished, self.footer = True, (raw, self._chain)
            return events
        self._chain, self._seq = chain, max(seq, self._seq)
        if entry and (linked or events[-1].seq < seq):
            self._t_ms = entry.t_ms
            events.append(parse(seq, entry))
        return events

    def _unsealed(self, seq: int, line: Json) -> Entry:
        entry = envelope.entry_of(line)
        if self._seal and (sealed := string(line.get("sealed"))):
            return entry._replace(body=envelope.parse_line(self._seal.open(seq, sealed)))
        return entry

    def _damaged(self, why: str) -> list[Event]:
        """One gap for a run of bad lines. It takes the step of the first line that it replaces."""
        number = self.line_number + 1 + self.finished
        self.damage = self.damage or (number, why)
        self._damaged_lines += 1
        if self._damaged_lines > limits.DAMAGED_LINES:
            raise limits.OverLimit(f"more than {limits.DAMAGED_LINES} lines are damaged")
        if self._in_damage:
            return []
        self._in_damage = True
        reason = f"line {number} is damaged: {why}"
        return [parse(max(0, self._seq + 1), envelope.gap(reason, self._t_ms))]


def _rest(rest: bytes) -> tuple[Any, ...]:
    fields = parse(0, envelope.entry_of(envelope.parse_line(b"{%s}" % rest)))[2:]
    if len(rest) <= _CACHED_BYTES:
        if len(_parsed) >= _CACHED_LINES:
            _parsed.clear()
        _parsed[rest] = fields
    return fields


def _is_whole(line: bytes) -> bool:
    """Whether a last line with no newline is complete all the same, as editors may save it."""
    return line.endswith(b'"}') and line[-43:-34] == b',"link":"'
