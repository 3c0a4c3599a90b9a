"""Reads one trace file: while it is being written, after a crash, and around damage."""

import io
from collections.abc import Iterator
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.runs import Run
from tracekit.protocol.shape import Json
from tracekit.protocol.values import string
from tracekit.trace import limits, lines
from tracekit.trace.format import envelope, run_lines
from tracekit.trace.format.blocks import read_block
from tracekit.trace.format.chain import Chain, link_of
from tracekit.trace.format.sealing import Seal
from tracekit.trace.header import HEADER_START, VERSION, predecessor_of


class FileReader:
    """Each call to `batches` goes on from where the last one stopped."""

    def __init__(self, path: Path, seal: Seal | None = None) -> None:
        self.path = path
        self.finished = False  # the last line read was a footer
        self.torn = False
        self.damage: tuple[int, str] | None = None  # the first bad line, and why
        self.footer: tuple[bytes, Chain] | None = None  # with the chain before it
        self.line_number = 0
        self.seq = -1  # the last step read; -1 until the header
        self.t_ms: float | None = None
        self.link = ""  # of the last good line
        self._seal = seal
        self._version = VERSION
        self._chain = Chain()
        self._offset = 0
        self._damaged_lines = 0
        self._in_damage = False

    def batches(self) -> Iterator[list[Event | Run]]:
        """Run it to its end before calling it again."""
        self.finished = self.torn = False
        self.footer = None
        try:
            for block in lines.blocks(self.path, self._offset):
                yield self._block(block)
        except limits.OverLimit as error:
            raise TracekitError(f"{self.path}: line {self._number()}: {error}") from None

    def _number(self) -> int:
        return self.line_number + 1 + self.finished

    def _block(self, block: bytes) -> list[Event | Run]:
        items: list[Event | Run] = []
        if self.seq < 0:
            header, newline, block = block.partition(b"\n")
            items += self._by_line(header + newline)
        last = block.rfind(b"\n", 0, -1) + 1  # it may be the footer, or half written
        whole = None if self.damage or self._seal or self.finished else self._at_once(block[:last])
        if whole is None:
            return items + self._by_line(block)
        return items + whole + self._by_line(block[last:])

    def _at_once(self, block: bytes) -> list[Event | Run] | None:
        chain = self._chain.copy()
        if not (block and chain.follow(block)):
            return None
        if not (read := read_block(block, self.seq + 1, self._version)):
            return None
        items, count = read
        self._chain, self.link, (self.seq, self.t_ms) = chain, link_of(block), _end(items[-1])
        self._offset += len(block)
        self.line_number += count
        return items

    def _by_line(self, block: bytes) -> list[Event | Run]:
        items: list[Event | Run] = []
        for raw in io.BytesIO(block):
            line = lines.clean(raw)
            if self.seq >= 0 and HEADER_START in line and self._starts_a_trace(line):
                self._damaged("a second trace starts here")
                problem = "a second trace starts here; put each trace in its own file"
                raise TracekitError(f"{self.path}: line {self._number()}: {problem}")
            if line and not raw.endswith(b"\n") and not link_of(line + b"\n"):
                self.torn = not self.finished
                if self.finished:
                    items += self._damaged("there is text after the footer")
                break
            if line:
                items += self._line(line + b"\n")
            # Version 1 replaces the footer when a call resumes, so the next read starts before it.
            if not self.finished:
                self._offset += len(raw)
                self.line_number += 1
        return items

    def _starts_a_trace(self, line: bytes) -> bool:
        """It may follow half a line. A line that fits the chain only quotes a header."""
        return not self._chain.copy().follow(line + b"\n")

    def _line(self, raw: bytes) -> list[Event | Run]:
        if self.finished:
            return self._damaged("there is text after the footer")
        chain = self._chain.copy()
        linked = self.damage is not None or chain.follow(raw)
        try:
            line = envelope.parse_line(raw)
            own = None if "dir" in line else line.get("event")  # the file's own lines have no side
            if self.seq < 0 or own == "tags":
                return self._stepless(line, raw, chain, linked)
            seq = envelope.whole(line, "seq", 0)
            item = None if own == "footer" else self._item(seq, line, own == "run")
        except limits.OverLimit:
            raise
        except ValueError as error:
            return self._damaged(str(error))
        if seq <= self.seq:
            return self._damaged("it is out of order")
        items = []
        if seq > self.seq + 1 and not (isinstance(item, Event) and item.name == "gap"):
            items = self._damaged(f"steps {self.seq + 1} to {seq - 1} are missing before it")
        elif not linked:
            items = self._damaged("it does not match the hash chain")
        self._in_damage, self.link = False, link_of(raw)
        if item is None:
            self.finished, self.footer = True, (raw, self._chain)
            return items
        last, t_ms = _end(item)
        if linked or seq > self.seq + 1:  # otherwise the gap has taken its step
            self.t_ms = t_ms
            items.append(item)
        self._chain, self.seq = chain, last
        return items

    def _stepless(self, line: Json, raw: bytes, chain: Chain, linked: bool) -> list[Event | Run]:
        """The header, or a line of tags."""
        items = [] if linked else self._damaged("it does not match the hash chain")
        if self.seq < 0:
            earlier = predecessor_of(line)
            self.seq = earlier.seq if earlier else 0
            self._version = 1 if line.get("version") == 1 else VERSION
        self._chain, self.link, self._in_damage = chain, link_of(raw), False
        return items

    def _item(self, seq: int, line: Json, is_run: bool) -> Event | Run:
        sealed = string(line.get("sealed"))
        original = self._seal.open(seq, sealed) if self._seal and sealed else None
        if is_run:
            data = limits.loads(original) if original else line.get("data")
            return run_lines.from_line(line, seq, envelope.whole(line, "conn", 1), data)
        entry = envelope.stored_entry(line, self._version)
        return parse(seq, entry._replace(body=envelope.parse_line(original)) if original else entry)

    def _damaged(self, why: str) -> list[Event | Run]:
        """One gap for bad lines in a row. It takes the step of the first line that it replaces."""
        self.damage = self.damage or (self._number(), why)
        self._damaged_lines += 1
        if self._damaged_lines > limits.DAMAGED_LINES:
            raise limits.OverLimit(f"more than {limits.DAMAGED_LINES} lines are damaged")
        if self._in_damage:
            return []
        self._in_damage = True
        reason = f"line {self._number()} is damaged: {why}"
        return [parse(max(0, self.seq + 1), envelope.gap(reason, self.t_ms))]

    def no_footer(self, writer_gone: bool) -> Event:
        body = {"torn": self.torn} | ({"writer_gone": True} if writer_gone else {})
        entry = Entry(self.t_ms, 0, "recorder", "no_footer", body)
        return parse(self.seq + 1, entry)


def _end(item: Event | Run) -> tuple[int, float | None]:
    """The step and time of its last frame."""
    if isinstance(item, Run):
        return item.seq + len(item.kinds) - 1, item.times[-1]
    return item.seq, item.t_ms
