"""What an app probably played, for a trace that has no caller's leg.

Each chunk is queued as it arrives. The queue empties when the app says that it has, or else at an
interruption, and at the hang-up.
"""

from bisect import bisect_left
from collections.abc import Sequence

from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.frameworks import FRAMEWORKS
from tracekit.report.hearing.queue import Piece, Queue, cut_short
from tracekit.rules.audio.playback import AudioNeverPlayed
from tracekit.rules.caller.replies import Reply

_IN_THE_SPEAKER_MS = 300  # so much may be on its way when the app's own queue is empty


class Estimate:
    def __init__(self) -> None:
        self._queue = Queue()
        self._last_audio = 0  # a step
        self._interrupted_ms: float | None = None  # until the app says what it did about that
        self._playing: list[int] = []  # the steps at which the app showed that it had audio
        self._drained = 0  # a step
        self._idle: set[int] = set()  # the steps of audio that came while it reported no queue
        self._plays_after_close = False

    def said(self, event: Event, t_ms: float, ms: float, position: float, was: Connection) -> None:
        self._settle()
        self._queue.add(t_ms, ms, event.conn, position)
        self._last_audio = event.seq
        if was.playback.reported_ms == 0:
            self._idle.add(event.seq)

    def observe(self, part: p.Part, event: Event, t_ms: float, was: Connection) -> None:
        queued = was.playback.reported_ms
        match part:
            case p.Open(framework=name) if name in FRAMEWORKS:
                self._plays_after_close = FRAMEWORKS[name].plays_after_close
            case p.Interrupted():
                self._settle()
                self._interrupted_ms = None if queued else t_ms
            case p.PlaybackFlushed():
                self._reports(event)
                self._queue.flush(t_ms)
            case p.PlaybackDrained():
                self._drained = event.seq
                self._runs_dry(event, t_ms)
            case p.AppState(playback_ms=ms) if ms:
                self._reports(event)
            case p.AppState(playback_ms=0) if queued:
                self._runs_dry(event, t_ms)

    def pieces(self, ending: Event | None) -> list[Piece]:
        pieces = self._queue.pieces.copy()
        if self._interrupted_ms is not None:
            cut_short(pieces, self._interrupted_ms)
        if ending and ending.t_ms is not None and self._hangs_up(ending):
            cut_short(pieces, ending.t_ms)
        return pieces

    def unplayed(self, replies: Sequence[Reply]) -> set[Reply]:
        """Those through which the app's queue stayed empty, and that are long enough to show."""
        found, until = set(), float("inf")
        for reply in reversed(replies):
            seq, playing = reply.first.seq, self._playing
            at = bisect_left(playing, seq)
            if seq in self._idle and not (at < len(playing) and playing[at] < until):
                if reply.to_ms - reply.from_ms >= AudioNeverPlayed.threshold_ms:
                    found.add(reply)
            else:
                until = seq
        return found

    def _hangs_up(self, ending: Event) -> bool:
        """What is queued outlasts a close by the server, and the end of a test."""
        part = ending.parts[0]
        if isinstance(part, p.Close):
            goes_on = self._plays_after_close or self._drained > ending.seq
            return part.by == "client" and not (part.ends_script or goes_on)
        return not (isinstance(part, p.CallerClose) and part.by == "test")

    def _reports(self, event: Event) -> None:
        self._playing.append(event.seq)
        self._interrupted_ms = None

    def _runs_dry(self, event: Event, t_ms: float) -> None:
        has_read_all = event.read is None or event.read >= self._last_audio
        if not has_read_all:
            self._playing.append(event.seq)
            return
        self._reports(event)
        if self._queue.dry_ms - t_ms > _IN_THE_SPEAKER_MS:
            self._queue.flush(t_ms)

    def _settle(self) -> None:
        if self._interrupted_ms is not None:
            self._queue.flush(self._interrupted_ms)
            self._interrupted_ms = None
