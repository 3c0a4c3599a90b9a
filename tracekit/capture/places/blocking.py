"""The line that blocks an event loop, and the call that ran it. Sampled from the writer thread."""

import asyncio
import gc
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterable
from contextvars import Context
from dataclasses import dataclass, field
from time import monotonic, process_time

from tracekit.capture.places import changes, stack
from tracekit.capture.places.stack import Stack
from tracekit.capture.places.starvation import Starvation
from tracekit.capture.places.task_state import Task
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.tap import Tap
from tracekit.protocol.shape import Json

_SHORTEST = 0.5  # seconds; a busy machine causes shorter pauses
_ENDLESS = 2.0  # seconds; from then on, the process may well be killed before the loop is free


@dataclass
class _Block:
    """A stretch of time in which one trace's code, or code of no trace, held the loop."""

    owner: TraceBuffer | None
    since: float
    last_seen: float
    cpu_since: float
    starved_since: float
    stacks: Counter[Stack] = field(default_factory=Counter)
    announced: bool = False


class BlockedLoop:
    """Make it on the loop's thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop, starvation: Starvation) -> None:
        self.blocks: deque[_Block] = deque(maxlen=64)
        self._loop, self._thread = loop, threading.get_ident()
        self._starvation = starvation
        self._cpu, self._starved = process_time(), self._starvation.total()

    def idle(self) -> None:
        """On the writer thread, while the loop keeps up."""
        self._cpu, self._starved = process_time(), self._starvation.total()

    def sample(self, last_free: float, taps: Iterable[Tap]) -> None:
        """On the writer thread, while the loop is overdue."""
        task = asyncio.current_task(self._loop)
        innermost = sys._current_frames().get(self._thread)
        where = stack.EMPTY if changes.is_tracing(innermost) else stack.running(innermost)
        if not where or task is not asyncio.current_task(self._loop):
            return
        owner = recording.buffer_of(task, _context_of(task)) if task else None
        now, [*earlier] = monotonic(), self.blocks
        block = earlier[-1] if earlier else None
        if block is None or block.owner is not owner:
            since = block.last_seen if block else last_free
            block = _Block(owner, since, now, self._cpu, self._starved)
            self.blocks.append(block)
        block.last_seen = now
        block.stacks[where] += 1
        self.idle()
        seconds = _held(block, now, self._starved)
        if seconds >= _ENDLESS and block.stacks.total() > 2 and not block.announced:
            block.announced = True
            _tell(taps, block, seconds, ongoing=True)

    def report(self, taps: Iterable[Tap]) -> None:
        """On the loop, once it is free again."""
        now, starved = monotonic(), self._starvation.total()
        while self.blocks:
            block = self.blocks.popleft()
            until = block.last_seen if self.blocks else min(now, block.last_seen + _SHORTEST)
            seconds = _held(block, until, self.blocks[0].starved_since if self.blocks else starved)
            # One sample is all that a C call allows if it holds the GIL. It is also all that we
            # get of a process that was paused, and that line would be innocent.
            was_working = process_time() - block.cpu_since > seconds / 2
            if seconds >= _SHORTEST and block.stacks.total() > (0 if was_working else 1):
                _tell(taps, block, seconds)


def _held(block: _Block, until: float, starved: float) -> float:
    """Its seconds, less those that a busy machine gave to others."""
    return until - block.since - max(0, starved - block.starved_since)


def _tell(taps: Iterable[Tap], block: _Block, seconds: float, **more: bool) -> None:
    [(where, _)] = block.stacks.copy().most_common(1)
    blocked_ms = changes.without_tracing(seconds * 1000)
    for tap in taps if blocked_ms >= _SHORTEST * 1000 else ():
        fields: Json = {"blocked_ms": round(blocked_ms), **more}
        if block.owner is tap.buffer:
            fields["by"] = "self"
        elif block.owner:
            fields |= {"by": "neighbour", "neighbour": block.owner.header.trace_id}
        tap.mark("loop_blocked", fields, where)


def _context_of(task: Task) -> Context:
    if sys.version_info >= (3, 12):
        return task.get_context()
    held = [getattr(task, "_context", None), *gc.get_referents(task)]  # its own comes first
    return next((one for one in held if isinstance(one, Context)), Context())
