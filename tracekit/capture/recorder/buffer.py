"""One trace while it is recorded: a queue that any thread fills and the writer empties."""

import os
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import orjson

from tracekit.capture.recorder import writer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.trace_file import Item, TraceFile
from tracekit.capture.recorder.warn_once import warn
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.folder import file_name
from tracekit.trace.format.header import Header, new_trace_id, now, safe_id

QUEUE_BYTES = 64 * limits.MIB  # for all buffers together
_ITEM_BYTES = 200
_BATCH = 128  # each write lets the event loop have the interpreter back
_EARLY_SIGNALS = 1000
_HANDLES = 4096
_RETRY_FOOTER_MS = 60_000

_by_handle: OrderedDict[tuple[Options, str], "TraceBuffer"] = OrderedDict()


class TraceBuffer:
    """It is finished, with a footer, whenever nothing holds it. A later event reopens it."""

    def __init__(self, tags: Mapping[str, object] | None = None, parent: str | None = None) -> None:
        named = {str(name): str(value) for name, value in (tags or {}).items()}
        self.header = Header(new_trace_id(), "", safe_id(parent), named, now())
        self.options: Options | None = None
        self.path: Path | None = None
        self.connections = 0
        self.waiting: list[Callable[[], object]] = []
        self._started = time.monotonic()
        self._pid = os.getpid()
        self._queue: deque[Item] = deque()
        self._seq = self._lost = self._holders = 0
        self._ended_ms = 0.0
        self._credentials: list[str] = []
        self._file: TraceFile | None = None

    @staticmethod
    def resumed_by(handle: str | None, options: Options) -> "TraceBuffer | None":
        return _by_handle.get((options, handle)) if handle else None

    def bind(self, options: Options, source: str, model: str | None, sdk: str | None) -> None:
        """The first connection says where the trace goes."""
        with writer.current.lock:
            if self.options is None:
                tags = {**dict(options.tags), **self.header.tags}
                self.header = replace(self.header, source=source, model=model, sdk=sdk, tags=tags)
                self.path = options.folder / file_name(self.header)
                self.options = options
                writer.current.queued += sum(map(_size, self._queue))

    def now_ms(self) -> float:
        return (time.monotonic() - self._started) * 1000

    def connect(self) -> int:
        """Hold the buffer for a new connection, and return its number."""
        with writer.current.lock:
            self._holders += 1
            self.connections += 1
            return self.connections

    def hold(self) -> None:
        with writer.current.lock:
            self._holders += 1

    def release(self) -> None:
        with writer.current.lock:
            self._holders -= 1
            self._ended_ms = self.now_ms()
            if self.options and self._pid == writer.current.pid:
                writer.current.add(self)

    def tag(self, name: str, value: object) -> None:
        """Add a tag at any time, even after the header is on disk."""
        with writer.current.lock:
            self.header = replace(self.header, tags={**self.header.tags, name: str(value)})

    def hide(self, credential: str) -> None:
        if credential not in self._credentials:
            self._credentials = [*self._credentials[-7:], credential]

    def issued(self, handle: str) -> None:
        """A connection that resumes with this handle will continue this trace."""
        if self.options:
            with writer.current.lock:
                _by_handle[self.options, handle] = self
                if len(_by_handle) > _HANDLES:
                    _by_handle.popitem(last=False)

    def frame(
        self, conn: int, direction: str, payload: bytes | str, at: tuple[Place, ...] = ()
    ) -> int:
        if len(payload) <= limits.FRAME_BYTES:
            return self._put(conn, direction, None, payload, None, at)
        return self.oversized(conn, direction)

    def oversized(self, conn: int, direction: str) -> int:
        megabytes = limits.FRAME_BYTES // limits.MIB
        return self._leave_out(conn, f"a {direction} frame is over {megabytes} MiB")

    def signal(
        self,
        conn: int,
        side: str,
        name: str,
        body: Json,
        read: int | None = None,
        at: tuple[Place, ...] = (),
    ) -> int:
        try:
            payload = orjson.dumps(body, _plain, orjson.OPT_NON_STR_KEYS)
        except orjson.JSONEncodeError:
            return self._leave_out(conn, "a signal has a value that JSON cannot hold")
        if len(payload) > limits.FRAME_BYTES:
            return self._leave_out(conn, f"a signal is over {limits.FRAME_BYTES // limits.MIB} MiB")
        return self._put(conn, side, name, payload, read, at)

    def _leave_out(self, conn: int, why: str) -> int:
        warn(f"{why}; the trace has a gap there, and the call goes on")
        return self.signal(conn, "recorder", "gap", {"reason": why, "lost": 1})

    def _put(
        self,
        conn: int,
        side: str,
        name: str | None,
        body: bytes | str,
        read: int | None,
        at: tuple[Place, ...],
    ) -> int:
        """Returns the step, or the one before if there was no room."""
        shared = writer.current
        size = len(body) + _ITEM_BYTES
        if self._pid != shared.pid:
            return self._seq  # a forked child must leave its parent's file alone
        with shared.lock:
            # Once full, wait for real room, so that there is one long gap and not hundreds.
            room = (QUEUE_BYTES // 2 if self._lost else QUEUE_BYTES) - shared.queued
            if size <= room and (self.options or self._seq < _EARLY_SIGNALS):
                if self._lost:
                    self._note_gap()
                self._seq = seq = self._seq + 1
                self._ended_ms = t_ms = (time.monotonic() - self._started) * 1000
                self._queue.append(_new(Item, (seq, t_ms, conn, side, name, body, read, at)))
                if self.options:
                    shared.queued += size
                    if self not in shared.buffers:
                        shared.add(self)
                return seq
            self._lost += 1
        warn("the disk is not keeping up, so events are being dropped; the call goes on")
        return self._seq

    def _note_gap(self) -> None:
        body = orjson.dumps({"reason": "the disk was not keeping up", "lost": self._lost})
        self._seq, self._lost = self._seq + 1, 0
        self._queue.append(Item(self._seq, self.now_ms(), 0, "recorder", "gap", body, None))
        writer.current.queued += _size(self._queue[-1]) if self.options else 0

    def drain(self, exiting: bool) -> None:
        """On the writer thread: write what is queued, and the footer if nothing holds it."""
        shared, queue = writer.current, self._queue
        assert self.options and self.path
        file = self._file = self._file or TraceFile(self.path, self.header, self.options)
        file.hide(self._credentials)
        with shared.lock:
            ending = exiting or self._holders <= 0
            if self._lost and ending:
                self._note_gap()
            left = len(queue)
        while left:
            batch = [queue.popleft() for _ in range(min(left, _BATCH))]
            left -= len(batch)
            try:
                file.append(batch)
            finally:
                with shared.lock:
                    shared.queued -= sum(map(_size, batch))
        if ending and not queue:
            done = file.finish(self._ended_ms)
            with shared.lock:
                given_up = self.now_ms() - self._ended_ms > _RETRY_FOOTER_MS
                if (done or given_up) and not queue:
                    shared.buffers.pop(self, None)


Tape = TraceBuffer
_new = tuple.__new__


def _size(item: Item) -> int:
    return len(item.payload) + _ITEM_BYTES


def _plain(value: object) -> object:
    return list(value) if isinstance(value, set | frozenset) else str(value)
