"""One conversation while it is recorded: a queue that any thread fills and the writer empties."""

import asyncio
import json
import math
import os
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from weakref import ref

import orjson

from tracekit.capture.recorder import exits, writer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.trace_file import Item, NoDescriptor, TraceFile
from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.folder import file_name
from tracekit.trace.header import Header, new_trace_id, now, safe_id

QUEUE_BYTES = 64 * limits.MIB  # for all buffers together
_ITEM_BYTES = 200
_EARLY_SIGNALS = 1000
_HANDLES = 4096
_RETRY_MS = 60_000  # after the end, for a disk that refuses the footer
_LATE_MS = 2000  # marks that trail a signed trace this closely share one more file

_by_handle: OrderedDict[tuple[Options, str], "TraceBuffer"] = OrderedDict()


class TraceBuffer:
    """Its file is signed whenever nothing holds it. A later event goes to another file."""

    def __init__(self, tags: Mapping[str, object] | None = None, parent: str | None = None) -> None:
        named = {_text(name): _text(value) for name, value in (tags or {}).items()}
        self.header = Header(new_trace_id(), "", safe_id(parent), named, now())
        self.options: Options | None = None
        self.path: Path | None = None  # of the first file
        self.connections = 0
        self.waiting: list[Callable[[], object]] = []
        self.caller: ref[Any] | None = None  # weak, because a handle keeps this for long
        self.copies: deque[tuple[float, int, str, Any]] | None = None  # gets each frame too
        self.before_drain: Callable[[bool], None] | None = None  # told if it is to be signed
        self.started = time.monotonic()
        self._pid = os.getpid()
        self._queue: list[Item] = []
        self._taken = 0  # steps that have left the queue
        self.lost = 0  # events, since there was last room
        self._bytes = self._holders = 0
        self._released_ms = 0.0
        self._is_late = False  # its file was signed, and nothing has held it since
        self._cut_off = False  # it says that the process was ended
        self._latest_ms = 0.0  # of the last item taken
        self._credentials: list[str] = []
        self._file: TraceFile | None = None

    @staticmethod
    def resumed_by(handle: str | None, options: Options) -> "TraceBuffer | None":
        found = _by_handle.get((options, handle)) if handle else None
        return found if found and found._pid == writer.current.pid else None

    def bind(self, options: Options, source: str, model: str | None, sdk: str | None) -> None:
        """The first connection says where the trace goes."""
        exits.watch()
        with writer.current.lock:
            if self.options is None:
                tags = {**dict(options.tags), **self.header.tags}
                self.header = replace(self.header, source=source, model=model, sdk=sdk, tags=tags)
                self.path = options.folder / file_name(self.header)
                self.options = options
                writer.current.queued += self._bytes

    def now_ms(self) -> float:
        return (time.monotonic() - self.started) * 1000

    def ms_at(self, monotonic: float) -> float:
        return (monotonic - self.started) * 1000

    def backdate(self, monotonic: float) -> None:
        """Start the trace's clock at an earlier moment, unless it has been used."""
        seconds = self.started - monotonic
        if seconds > 0 and not (self._queue or self._taken or self.options):
            self.started = monotonic
            began = datetime.fromisoformat(now()) - timedelta(seconds=seconds)
            self.header = replace(self.header, started_at=began.isoformat(timespec="milliseconds"))

    @property
    def is_held(self) -> bool:
        return self._holders > 0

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
            self._released_ms, self._is_late = self.now_ms(), False
            self._schedule()

    def tag(self, name: str, value: object) -> None:
        """Add a tag at any time, even after the header is on disk."""
        text = _text(value)
        with writer.current.lock:
            if self.header.tags.get(name) != text:
                self.header = replace(self.header, tags={**self.header.tags, name: text})
                self._schedule()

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
        self, conn: int, direction: str, payload: bytes | str, at: Iterable[Place] = ()
    ) -> int:
        """Returns the frame's step. `at` is iterated later, on the writer thread."""
        if len(payload) <= limits.FRAME_BYTES:
            return self._put(conn, direction, None, payload, None, at)
        return self.oversized(conn, direction)

    def media(self, conn: int, payload: bytes | str) -> None:
        """`frame`, for the client's audio and video. They are nine frames in ten."""
        shared, size = writer.current, len(payload) + _ITEM_BYTES
        with shared.lock:
            usual = self in shared.buffers and not self.lost and size <= limits.FRAME_BYTES
            if usual and (queued := shared.queued + size) <= QUEUE_BYTES:
                t_ms = (time.monotonic() - self.started) * 1000
                self._queue.append((t_ms, conn, "client", None, payload, None, ()))
                self._bytes, shared.queued = self._bytes + size, queued
                if (copies := self.copies) is not None:
                    copies.append((t_ms, conn, "client", payload))
                return
        self.frame(conn, "client", payload)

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
        at: Iterable[Place] = (),
    ) -> int:
        try:
            payload = _json(body)
        except (TypeError, ValueError, RuntimeError):
            return self._leave_out(conn, "a signal has a value that JSON cannot hold")
        if len(payload) > limits.FRAME_BYTES:
            return self._leave_out(conn, f"a signal is over {limits.FRAME_BYTES // limits.MIB} MiB")
        return self._put(conn, side, limits.encodable(name), payload, read, at)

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
        at: Iterable[Place],
    ) -> int:
        """Returns the step, or the one before if there was no room."""
        shared = writer.current
        if self._pid != shared.pid:
            return 0  # a forked child must leave its parent's file alone
        size = len(body) + _ITEM_BYTES
        with shared.lock:
            # Once full, wait for real room, so that there is one long gap and not hundreds.
            room = (QUEUE_BYTES // 2 if self.lost else QUEUE_BYTES) - shared.queued
            if size <= room and (self.options or len(self._queue) < _EARLY_SIGNALS):
                if self.lost:
                    self._note_gap()
                t_ms = (time.monotonic() - self.started) * 1000
                self._queue.append((t_ms, conn, side, name, body, read, at))
                self._bytes += size
                if name is None and (copies := self.copies) is not None:
                    copies.append((t_ms, conn, side, body))
                if self.options:
                    shared.queued += size
                    if self not in shared.buffers:
                        shared.add(self)
                return self._taken + len(self._queue)
            self.lost += 1
        warn("the disk is not keeping up, so events are being dropped; the call goes on")
        return self._taken + len(self._queue)

    def _note_gap(self) -> None:
        body = orjson.dumps({"reason": "the disk was not keeping up", "lost": self.lost})
        self._queue.append((self.now_ms(), 0, "recorder", "gap", body, None, ()))
        self.lost = 0

    def _schedule(self) -> None:
        if self.options and self._pid == writer.current.pid:
            writer.current.add(self)

    def drain(self, exiting: bool, hurry: bool) -> None:
        """On the writer thread: write what is queued, and the footer if nothing holds it."""
        shared = writer.current
        was_idle = exiting or self._holders <= 0
        if before_drain := self.before_drain:
            before_drain(was_idle)
        with shared.lock:
            idle = exiting or (was_idle and self._holders <= 0)
            if shared.ended_by and self._holders > 0 and not self._cut_off:
                self._cut_off = True
                self.signal(self.connections or 1, "app", "process_ended", {"by": shared.ended_by})
            if self.lost and idle:
                self._note_gap()
            items, size, tags = self._queue, self._bytes, self.header.tags
            self._queue, self._bytes, self._taken = [], 0, self._taken + len(items)
        self._latest_ms = items[-1][0] if items else self._latest_ms
        end_ms = max(self._latest_ms, self._released_ms)
        now_ms = self.now_ms()
        quiet_ms = now_ms - end_ms if idle else 0.0
        more_may_come = self._is_late and quiet_ms < _LATE_MS and not (exiting or hurry)
        ending = idle and not more_may_come
        try:
            file = self._file or self._new_file()
            file.hide(self._credentials)
            file.write(
                items, tags, math.inf if ending or hurry else now_ms, end_ms if ending else None
            )
        except Exception as error:
            if not isinstance(error, NoDescriptor):
                warn(f"a trace could not be started ({cause(error)}); the call goes on")
            with shared.lock:
                self._queue[:0], self._taken = items, self._taken - len(items)
                self._bytes += size
                if quiet_ms > _RETRY_MS:
                    self._retire()
            return
        with shared.lock:
            shared.queued -= size
            unchanged = not self._queue and tags is self.header.tags
            if ending and unchanged and (not file.is_unsigned or quiet_ms > _RETRY_MS):
                self._retire()

    def _new_file(self) -> TraceFile:
        assert self.options and self.path
        self._file = TraceFile(self.path, self.header, self.options)
        return self._file

    def _retire(self) -> None:
        """Leave the writer's list. Whatever is still queued could not be written, and is lost."""
        writer.current.buffers.pop(self, None)
        writer.current.queued -= self._bytes
        self._is_late = True
        self.lost += len(self._queue)
        self._queue, self._bytes = [], 0
        if self._file:
            self._file.release_lock()


def _json(body: Json) -> bytes:
    try:
        return orjson.dumps(body, _plain, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise error.__cause__ from None
    # A lone surrogate, or a very large integer. `limits.loads` reads what this writes.
    return json.dumps(body, default=_plain).encode()


def _plain(value: object) -> object:
    return list(value) if isinstance(value, set | frozenset) else _text(value)


def _text(value: object) -> str:
    try:
        return str(value)
    except (Exception, asyncio.CancelledError):
        return f"unprintable {type(value).__name__}"
