"""One trace's file. Used only by the writer thread.

The file always ends on a whole line with a right link: a write that fails is taken back, and the
next one that succeeds starts with a gap.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.trace import limits
from tracekit.trace.format import envelope
from tracekit.trace.format.chain import Chain
from tracekit.trace.format.encoder import Encoder
from tracekit.trace.format.header import Header
from tracekit.trace.importers.frames import frame_entry
from tracekit.trace.keys import Keys

_BINARY = getattr(os, "O_BINARY", 0)
_throwaway_keys = Keys.throwaway()

observers: list[Callable[[Path], None]] = []  # told of each new trace, on the writer thread


class Item(NamedTuple):
    """An entry whose body is still as it came off the wire."""

    seq: int
    t_ms: float
    conn: int
    dir: str
    name: str | None
    payload: bytes | str
    read: int | None
    at: tuple[Place, ...] = ()


class TraceFile:
    def __init__(self, path: Path, header: Header, options: Options) -> None:
        self._path = path
        self._encoder = Encoder(header, options.privacy, _keys())
        self._descriptor: int | None = None
        self._size = 0  # up to the footer
        self._written = 0  # the last step in the file
        self._latest: Item | None = None
        self._why_lost = ""
        for observer in observers:
            observer(path)

    def hide(self, credentials: Iterable[str]) -> None:
        for credential in credentials:
            self._encoder.hide(credential)

    def append(self, items: Sequence[Item]) -> None:
        self._write(items, footer_at=None)

    def finish(self, t_ms: float) -> bool:
        """Write the footer and close the file. False if the disk would not take it."""
        done = self._write((), footer_at=t_ms)
        self._close()
        return done

    def _write(self, items: Sequence[Item], footer_at: float | None) -> bool:
        encoder, owed = self._encoder, self._latest
        self._latest = items[-1] if items else owed
        before = encoder.chain.copy()
        try:
            descriptor = self._descriptor if self._descriptor is not None else self._open()
            before = encoder.chain.copy()
            lines = [] if self._size else [encoder.header()]
            if owed and owed.seq > self._written:
                gap = envelope.gap(self._why_lost, round(owed.t_ms, 1), 0, owed.seq - self._written)
                lines.append(encoder.line(owed.seq, gap))
            lines += map(self._line, items)
            last = self._latest.seq if self._latest else 0
            data, chain, footer = b"".join(lines), encoder.chain, b""
            if footer_at is not None:
                chain = chain.copy()
                footer = encoder.footer(last + 1, round(footer_at, 1))
            rest = memoryview(data + footer)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        except OSError as error:
            encoder.chain, self._why_lost = before, f"the disk refused them ({cause(error)})"
            self._take_back()
            where = self._path.parent
            warn(f"cannot write to {where} ({cause(error)}); the call goes on", f"write {where}")
            return False
        encoder.chain = chain
        self._size += len(data)
        self._written = last
        return True

    def _line(self, item: Item) -> bytes:
        seq, t_ms, conn, direction, name, payload, read, at = item
        t_ms = round(t_ms, 1)
        try:
            if name is None:
                if not at and (
                    line := self._encoder.bare_line(seq, t_ms, conn, direction, payload)
                ):
                    return line
                entry = frame_entry(t_ms, conn, direction, payload)
            else:
                entry = Entry(t_ms, conn, direction, name, limits.loads(payload), read)
        except ValueError as error:
            why = str(error)
        else:
            try:
                return self._encoder.line(seq, entry._replace(at=at))
            except Exception as error:
                why = f"a {direction} event could not be redacted ({cause(error)})"
        warn(f"{why}; the trace has a gap there, and the call goes on")
        return self._encoder.line(seq, envelope.gap(why, t_ms, conn, 1))

    def _open(self) -> int:
        """A resumed conversation goes on where its footer was, so a trace has only ever one."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | _BINARY
        descriptor = os.open(self._path, flags, 0o600)
        self._descriptor = descriptor
        if os.fstat(descriptor).st_size < self._size:
            self._encoder.chain, self._size, self._written = Chain(), 0, 0
            self._why_lost = "they are in an earlier file of this trace, which was moved away"
        os.ftruncate(descriptor, self._size)
        return descriptor

    def _take_back(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
        self._close()

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)


def _keys() -> Keys:
    try:
        return Keys.load()
    except (TracekitError, OSError) as error:
        warn(
            f"{cause(error)}; using keys that last only as long as this process. "
            "Set TRACEKIT_HOME, or TRACEKIT_DIGEST_KEY and TRACEKIT_SIGNING_KEY"
        )
        return _throwaway_keys
