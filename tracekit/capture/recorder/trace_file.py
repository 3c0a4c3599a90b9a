"""A conversation's file on disk. Used only by the writer thread.

The file always ends on a whole line with a right link: a write that fails is taken back, and the
next one that succeeds starts with a gap. It is open only during a write, so any number of calls
need one descriptor. Once it is signed, or found changed, writing goes on in a new file.
"""

import errno
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.trace import conversation, limits, writers
from tracekit.trace.format import envelope
from tracekit.trace.format.chain import link_of
from tracekit.trace.format.encoder import RUN_FRAMES, Encoder
from tracekit.trace.header import Header, Predecessor
from tracekit.trace.importers.frames import frame_entry
from tracekit.trace.keys import Keys
from tracekit.trace.redaction.pieces import Lookahead

# An entry whose body is still as it came off the wire: t_ms, conn, dir, name, body, read, at.
Item: TypeAlias = tuple[float, int, str, str | None, bytes | str, int | None, Iterable[Place]]

_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
_BATCH = RUN_FRAMES  # items. Each write lets the event loop have the interpreter back
_throwaway_keys = Keys.throwaway()

observers: list[Callable[[Path], None]] = []  # told of each new trace, on the writer thread


class NoDescriptor(Exception):
    """The process has too many files open. Nothing was taken, so the write can be tried again."""


class TraceFile:
    def __init__(self, path: Path, header: Header, options: Options) -> None:
        self._path, self._trace_id = path, header.trace_id
        self._encoder = Encoder(header, options.privacy, _keys())
        masked = options.privacy.content == "masked"
        self._lookahead = Lookahead[Item](self._encoder.streams) if masked else None
        self._hidden: Sequence[str] = ()
        self._part = 1
        self._lock: writers.WriterLock | None = None
        self._size = 0
        self._link = ""  # of the file's last line
        self._signed = False
        self._torn = False  # a failed write may have left something past `_size`
        self._tags: Mapping[str, str] | None = None  # as written
        self._taken, self._taken_ms = 0, 0.0  # the last step given to `write`, and its time
        self._written = 0  # the last step on disk
        self._why_lost = ""
        self._announce()

    @property
    def is_unsigned(self) -> bool:
        """Whether there is a file on disk that still needs its footer."""
        return self._size > 0 and not self._signed

    def hide(self, credentials: Sequence[str]) -> None:
        if credentials is not self._hidden:
            self._hidden = credentials
            for credential in credentials:
                self._encoder.hide(credential)

    def release_lock(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            lock.release()

    def write(
        self, items: Sequence[Item], tags: Mapping[str, str], now_ms: float, end_ms: float | None
    ) -> None:
        """Append the next steps and, given the time of the end, the footer.

        At the masked level, words may be held back for a while. With `now_ms` infinite, none are.
        """
        unsigned = end_ms is not None and self.is_unsigned
        if not (items or self._lookahead or unsigned or tags is not self._tags):
            return
        descriptor = None
        try:
            descriptor = self._open()
        except Exception as error:
            self._failed(error)
            _retry_if_out_of_descriptors(error)
        items = self._ready(items, now_ms)
        last = self._taken + len(items)
        if descriptor is not None:
            try:
                for start in range(0, len(items) or 1, _BATCH):
                    is_last = start + _BATCH >= len(items)
                    batch = items[start : start + _BATCH]
                    self._append(descriptor, batch, tags, end_ms if is_last else None)
            except Exception as error:
                self._failed(error)
                self._take_back(descriptor)
            finally:
                with suppress(OSError):
                    os.close(descriptor)
        if self._taken < last:
            self._taken, self._taken_ms = last, round(items[-1][0], 1)
        if not self.is_unsigned:
            self.release_lock()

    def _ready(self, items: Sequence[Item], now_ms: float) -> Sequence[Item]:
        if self._lookahead is None:
            return items
        for item in items:
            t_ms, _, direction, name, body, _, _ = item
            self._lookahead.add(item, t_ms, body if direction == "server" and not name else None)
        return self._lookahead.take(now_ms)

    def _failed(self, error: Exception) -> None:
        where = self._path.parent
        self._why_lost = f"the disk refused them ({cause(error)})"
        warn(f"cannot write to {where} ({cause(error)}); the call goes on", f"write {where}")

    def _append(
        self, descriptor: int, items: Sequence[Item], tags: Mapping[str, str], end_ms: float | None
    ) -> None:
        encoder, lines = self._encoder, []
        before, last = encoder.chain.copy(), self._taken + len(items)
        try:
            if not self._size:
                lines.append(encoder.header(tags, self._lock.token if self._lock else None))
            elif tags is not self._tags:
                lines.append(encoder.tags(tags))
            if lost := self._taken - self._written:
                gap = envelope.gap(self._why_lost, self._taken_ms, 0, lost)
                lines.append(encoder.single(self._taken, gap))
            if items:
                lines.append(self._lines(items))
            if end_ms is not None:
                lines.append(encoder.footer(last + 1, round(end_ms, 1)))
            if not (data := b"".join(lines)):
                return
            done = os.write(descriptor, data)
            while done < len(data):
                done += os.write(descriptor, memoryview(data)[done:])
        except BaseException:
            encoder.chain = before
            raise
        self._size += len(data)
        self._link, self._signed, self._tags = link_of(data), end_ms is not None, tags
        self._taken = self._written = last

    def _lines(self, items: Sequence[Item]) -> bytes:
        def single(index: int) -> bytes:
            _, conn, direction, name, body, read, at = items[index]
            entry = Entry(times[index], conn, direction, name, {}, read, _places(at))
            return self._single(self._taken + 1 + index, entry, body)

        times = [(item[0] * 10 + 0.5) // 1 / 10 for item in items]  # round() is much slower
        _, conns, directions, *_ = zip(*items, strict=True)
        frames = [item[4] if item[3] is None and not item[6] else None for item in items]
        return self._encoder.steps(self._taken + 1, times, conns, directions, frames, single)

    def _single(self, seq: int, entry: Entry, payload: bytes | str) -> bytes:
        t_ms, conn, direction = entry[:3]
        try:
            is_frame = entry.name is None
            body = (
                frame_entry(t_ms, conn, direction, payload).body
                if is_frame
                else limits.loads(payload)
            )
        except ValueError as error:
            why = str(error)
        else:
            try:
                return self._encoder.single(seq, entry._replace(body=body))
            except Exception as error:
                why = f"a {direction} event could not be redacted ({cause(error)})"
        warn(f"{why}; the trace has a gap there, and the call goes on")
        return self._encoder.single(seq, envelope.gap(why, t_ms, conn, 1))

    def _open(self) -> int:
        if self._signed:
            self._next_file()
        elif self._size:
            if (descriptor := self._reopen()) is not None:
                return descriptor
            warn(
                f"{self._path} was moved, removed or cut short during its call; "
                "the rest goes to a new file beside it",
                f"changed {self._path.parent}",
            )
            self._next_file()
            self._announce()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = self._lock or writers.acquire(self._path.parent)
        return os.open(self._path, _APPEND | os.O_CREAT | os.O_TRUNC, 0o600)

    def _reopen(self) -> int | None:
        """None if the file is not as it was left."""
        try:
            descriptor = os.open(self._path, _APPEND)
        except FileNotFoundError:
            return None
        try:
            size = os.lseek(descriptor, 0, os.SEEK_END)
            if self._torn and size > self._size:
                os.ftruncate(descriptor, size := self._size)
            self._torn = False
            if size == self._size:
                return descriptor
            if not size:
                self._path.unlink()  # readers would refuse an empty file
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
        return None

    def _next_file(self) -> None:
        part, encoder = self._part + 1, self._encoder
        earlier = Predecessor(encoder.trace_id, self._written, self._link)
        encoder.start_file(f"{self._trace_id}.part{part}", earlier)
        name = conversation.part_name(conversation.name_of(self._path.name), part)
        self._path, self._part = self._path.with_name(name), part
        self._size, self._signed = 0, False
        self.release_lock()

    def _take_back(self, descriptor: int | None) -> None:
        if descriptor is not None:
            self._torn = True
            with suppress(OSError):
                if self._size:
                    os.ftruncate(descriptor, self._size)
                else:
                    self._path.unlink()

    def _announce(self) -> None:
        for observer in observers:
            with suppress(Exception):
                observer(self._path)


def _places(at: Iterable[Place]) -> tuple[Place, ...]:
    """Finding them may read source files, which is why it was left to this thread."""
    try:
        return tuple(at)
    except Exception as error:
        warn(f"a place in code could not be recorded ({cause(error)}); the call goes on")
        return ()


def _retry_if_out_of_descriptors(error: BaseException) -> None:
    for one in (error, error.__context__):
        if isinstance(one, OSError) and one.errno in (errno.EMFILE, errno.ENFILE):
            raise NoDescriptor from None


def _keys() -> Keys:
    try:
        return Keys.load()
    except (TracekitError, OSError) as error:
        _retry_if_out_of_descriptors(error)
        warn(
            f"{cause(error)}; using keys that last only as long as this process. "
            "Set TRACEKIT_HOME, or TRACEKIT_DIGEST_KEY and TRACEKIT_SIGNING_KEY"
        )
        return _throwaway_keys
