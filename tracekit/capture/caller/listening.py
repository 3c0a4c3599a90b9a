"""On the writer thread: the frames of both legs of each call, as the events of the caller's."""

import os
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic  # bound now, so that it is never a test's virtual clock

from tracekit.capture.caller.feeding import CLOSED, Feeder, Frame
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.tap import open_taps
from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.protocol.caller.leg import Leg, Switchboard
from tracekit.trace import limits

UNWATCHED = "test"  # as who closed: nobody did, and the rest is not known

_MOST_BYTES = 16 * limits.MIB  # of one caller's frames, waiting for the writer
_IDLE_MS = 60_000  # with no connection to the model
_LINGERS_MS = 6000  # later than the rules allow one leg to outlive the other
_FRESH = 0.1  # seconds


class Listening:
    """One caller in one trace. `ended` is called when it takes no more frames."""

    def __init__(
        self,
        buffer: TraceBuffer,
        since_ms: float,
        has_caller: bool,
        ended: "Callable[[Listening], None]",
    ) -> None:
        self.buffer = buffer
        self.frames: deque[Frame] = deque()  # the buffer adds the model's
        self.room = _MOST_BYTES  # for the caller's, until the writer next takes them
        self.is_over = self._lingers = False
        self._since_ms, self._has_caller, self._ended = since_ms, has_caller, ended
        self.failure: BaseException | None = None
        self._feeder: Feeder | None = None
        self._model_ms = buffer.now_ms()  # when the model was last connected

    def start(self) -> None:
        self.buffer.copies, self.buffer.before_drain = self.frames, self._write

    def close(self, by: str, code: int | None = None, t_ms: float | None = None) -> None:
        """From any thread."""
        if not self.is_over:
            self.is_over, self.buffer.copies = True, None
            t_ms = self.buffer.now_ms() if t_ms is None else t_ms
            self.frames.append((t_ms, 0, CLOSED, (by, code)))
            self._ended(self)

    def _write(self, ending: bool) -> None:
        """`ending`: the trace is about to be signed."""
        buffer, now_ms = self.buffer, self.buffer.now_ms()
        if buffer in open_taps:
            self._model_ms, self._lingers = now_ms, False
        elif now_ms - self._model_ms > _IDLE_MS:
            self.close(UNWATCHED)
        elif now_ms - self._model_ms > _LINGERS_MS and not (self._lingers or self.is_over):
            self._lingers = True
            _still_open(buffer)
        if self._feeder and now_ms < self._feeder.leg.due_ms and not (ending or self.is_over):
            return  # a second's frames cost less in one go than in five
        try:
            feeder = self.feed()
            if self.failure:
                raise self.failure
            final = ending or feeder.leg.is_closed
            observed = feeder.leg.take(buffer.now_ms(), final) if feeder.has_caller else []
        except BaseException as error:  # no Ctrl-C is ever raised on this thread
            warn(f"the caller's leg could not be followed ({cause(error)}); the call goes on")
            self.is_over = True
            self._stop()
            buffer.signal(0, "caller", "caller_close", {"by": UNWATCHED})
            return
        for name, fields in observed:
            buffer.signal(0, "caller", name, fields)
        resumed = buffer.is_held and not writer.current.exiting  # in the meantime
        if feeder.leg.is_closed or (ending and not resumed):
            self._stop()
            if not ending:
                buffer.before_drain = partial(_note_lingering, buffer, now_ms + _LINGERS_MS)

    def feed(self) -> Feeder:
        if self._feeder is None:
            privacy = self.buffer.options.privacy if self.buffer.options else None
            keeps_audio = bool(privacy and (privacy.content == "full" or privacy.seal_to))
            leg = _board.legs.leg(self._since_ms, None, keeps_audio)
            _board.listenings[self] = leg
            self._feeder = Feeder(leg, self._has_caller)
        self.room = _MOST_BYTES
        if (frames := self.frames) and not self._feeder.leg.is_closed:
            self._feeder.feed([frames.popleft() for _ in range(len(frames))])
        return self._feeder

    def _stop(self) -> None:
        with writer.current.lock:
            self.buffer.copies = self.buffer.before_drain = None
            self.frames.clear()
            self._ended(self)
        _board.forget(self)
        if self.is_over:
            self._feeder = self.failure = None  # which hold minutes of audio


def _note_lingering(buffer: TraceBuffer, due_ms: float, _ending: bool) -> None:
    if buffer.now_ms() > due_ms:
        buffer.before_drain = None
        if buffer in open_taps:
            _still_open(buffer)


def _still_open(buffer: TraceBuffer) -> None:
    buffer.signal(buffer.connections, "app", "still_open", {})


class _Board:
    """Every call of the process, so that one caller's audio can be found in another's call."""

    def __init__(self) -> None:
        self.legs = Switchboard(catch_up=self._feed_others)
        self.listenings: dict[Listening, Leg] = {}
        self._fed = 0.0

    def _feed_others(self, own: Leg) -> None:
        if monotonic() - self._fed > _FRESH:
            for listening in [one for one, leg in self.listenings.items() if leg is not own]:
                try:
                    listening.feed()
                except BaseException as error:  # it is for that call to report
                    listening.failure = error
            self._fed = monotonic()

    def forget(self, listening: Listening) -> None:
        if leg := self.listenings.pop(listening, None):
            self.legs.drop(leg)


_board = _Board()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_board.__init__)  # type: ignore[misc]
