"""The replies of a call, and the pieces of them that were played."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

from tracekit.lifecycle.caller import Played
from tracekit.lifecycle.moments import Moments
from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.report.hearing.estimate import Estimate
from tracekit.report.hearing.queue import Piece, Queue
from tracekit.rules.caller.distorted import off_speed
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.caller.replies import Replies, Reply

_ROUNDING_MS = 2
_ENDS_A_REPLY = (p.GenerationComplete, p.ToolCall, p.Interrupted, p.TurnEnd, p.Close)


class Hearing(NamedTuple):
    known: bool  # from the caller's leg, and not estimated
    replies: dict[Reply, list[Piece]]  # in order, each with what was played of it
    other: list[Piece]  # the app's own sounds
    unplayed: set[Reply]  # by the app's own account
    stops: list[float]  # when the caller interrupted, the player was emptied or the call ended
    stalls: Intervals  # when a simulated caller would not read

    def pieces(self) -> list[Piece]:
        """Of the model's speech, in the order in which they were played."""
        return sorted(piece for pieces in self.replies.values() for piece in pieces)


def empties_the_player(part: p.Part) -> bool:
    stop = isinstance(part, p.CallerMessage) and part.by == "app" and part.means == "stop"
    hang_up = isinstance(part, p.CallerClose) and part.by != "test"
    return stop or hang_up or isinstance(part, p.CallerFlush)


class Listener:
    """Give `observe` each part that has a time, but for the microphone's."""

    def __init__(self) -> None:
        self._replies, self._old = Replies(), list[Reply]()
        self._player, self._estimate = Queue(), Estimate()
        self._stops: list[float] = []
        self._stalls = Intervals()
        self._changed_ms, self._dry_ms = array("d"), array("d")  # of the caller's player

    def observe(self, part: p.Part, event: Event, t_ms: float, before: State, after: State) -> None:
        was = before.others.get(event.conn, before.connection)
        if isinstance(part, p.ModelAudio):
            self._replies.said(event, [(t_ms, part.audio.ms, part.audio.db)])
            position = self._replies.position(event.conn) - part.audio.ms
            self._estimate.said(event, t_ms, part.audio.ms, position, was)
            self._old += self._replies.old()
        elif isinstance(part, p.CallerPlayback):
            for played in after.caller.played:
                self._play(played)
                self._note_queue(played.arrived_ms)
        elif isinstance(part, p.CallerStalled):
            self._stalls.add(part.when(event), part.when(event) + part.ms)
        elif isinstance(part, p.CallerPart):
            if empties_the_player(part):
                self._player.flush(part.when(event))
                self._note_queue(part.when(event))
                self._stops.append(part.when(event))
        else:
            self._estimate.observe(part, event, t_ms, was)
            if isinstance(part, p.Interrupted):
                self._stops.append(t_ms)
            if isinstance(part, _ENDS_A_REPLY) and getattr(part, "complete", True):
                self._replies.paused(event, isinstance(part, p.TurnEnd | p.Close))

    def hearing(self, moments: Moments) -> Hearing:
        """The caller's leg counts, unless it has sound and none of that is the model's."""
        replies = [*self._old, *self._replies.kept]
        pieces, stops = self._player.pieces, sorted(self._stops)
        other = [piece for piece in pieces if piece.conn is None]
        if moments.line.heard is not None and not (other and len(other) == len(pieces)):
            return Hearing(True, _by_reply(replies, pieces), other, set(), stops, self._stalls)
        unplayed = self._estimate.unplayed(replies)
        played = _by_reply(replies, self._estimate.pieces(moments.line.closed or moments.ending))
        played |= {reply: [] for reply in unplayed}
        return Hearing(False, played, [], unplayed, stops, self._stalls)

    def queued_ms(self, t_ms: float) -> float:
        """In the caller's player. The leg is stored in batches, so a step's own state lags."""
        at = bisect_right(self._changed_ms, t_ms)
        return max(0.0, self._dry_ms[at - 1] - t_ms) if at else 0.0

    def _note_queue(self, t_ms: float) -> None:
        self._changed_ms.append(max([t_ms, *self._changed_ms[-1:]]))
        self._dry_ms.append(self._player.dry_ms)

    def _play(self, played: Played) -> None:
        span = played.span
        if span and not span.foreign:
            speed = span.speed if off_speed(span) else 1
            self._player.add(played.arrived_ms, played.ms, span.conn, span.from_ms, speed)
        elif played.audible:
            self._player.add(played.arrived_ms, played.ms, None)
        else:
            self._player.skip(played.arrived_ms, played.ms)


def _by_reply(replies: list[Reply], pieces: list[Piece]) -> dict[Reply, list[Piece]]:
    found: dict[Reply, list[Piece]] = {reply: [] for reply in replies}
    by_conn: defaultdict[int | None, list[Reply]] = defaultdict(list)
    for reply in replies:
        by_conn[reply.first.conn].append(reply)
    for piece in pieces:
        theirs = by_conn[piece.conn]
        first = bisect_right(theirs, piece.from_ms + _ROUNDING_MS, key=lambda one: one.to_ms)
        last = bisect_left(theirs, piece.to_ms - _ROUNDING_MS, key=lambda one: one.from_ms)
        for reply in theirs[first:last]:
            found[reply].append(piece.between(reply.from_ms, reply.to_ms))
    return found
