"""Whether a client left in the middle of the model's work, and how far a test had come by then."""

from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection, State
from tracekit.protocol import parts as p
from tracekit.protocol import player
from tracekit.protocol.event import Event, elapsed

_INPUT = (p.ClientContent, p.RealtimeText, p.MicAudio)
_CROSSING_MS = 250
# After goAway, only a client that leaves at once with time to spare is blamed for open calls.
_TRIED_MS, _AMPLE_MS = 1500, 15_000


class Unfinished(NamedTuple):
    """A turnComplete that did not end the model's work."""

    ended: Event
    call: Call | None  # the one that the model had yet to speak of; None if it said IN_PROGRESS


def unfinished_turn(seen: Connection | None) -> Event | None:
    """The turnComplete with IN_PROGRESS, if as far as the app has read the work goes on."""
    if seen is None or seen.closed or seen.turn.status is not p.Status.IN_PROGRESS:
        return None
    ended, interrupted = seen.turn.completed, seen.turn.interrupted
    if ended is None or (interrupted and interrupted.seq > ended.seq):
        return None
    return ended


def left_mid_task(state: State, close: Event, within_ms: float) -> Unfinished | None:
    """The turn's end that the client seems to have closed on. `state` is from before its close."""
    connection = state.connection
    ended, calls = connection.turn.completed, connection.calls
    waited = elapsed(ended, close)
    moving_on = connection.go_away or state.generations > connection.generation
    if ended is None or waited is None or waited > within_ms or connection.closed or moving_on:
        return None
    if connection.turn.status is not None:
        return Unfinished(ended, None) if unfinished_turn(connection) else None
    # Older models wait for a result, so a turn that ends in silence after one is their answer.
    unspoken = () if connection.profile.blocking_default else calls.unspoken
    owed = (state.calls[number] for number in (*calls.open, *unspoken))
    return next((Unfinished(ended, call) for call in owed if call.issued.seq <= ended.seq), None)


def crossed_the_close(call: Call, connection: Connection) -> bool:
    """Whether the client may have been closing already, and so never read the lost call."""
    if connection.go_away and connection.go_away.seq > call.issued.seq:
        return False
    by_client = connection.close is not None and connection.close.by == "client"
    return by_client and (elapsed(call.issued, call.lost) or 0) < _CROSSING_MS


def could_not_be_saved(call: Call, connection: Connection) -> bool:
    """Whether the call's connection closed before a good client could have answered it."""
    if crossed_the_close(call, connection):
        return True
    if connection.go_away is None or call.lost is None:
        return False
    stayed = elapsed(connection.go_away, call.lost) or 0
    return stayed > _TRIED_MS or (connection.deadline_ms or 0) - (call.lost.t_ms or 0) < _AMPLE_MS


class Played:
    """What the rules know of a test, from the player's events. It stays empty for a real call."""

    KINDS = (
        *(player.ScriptStart, player.Timeout, player.ClientLeft, player.Exit, player.ScriptEnd),
        *(p.CallerOpen, p.Setup, p.TurnEnd, p.Close, *_INPUT),
    )

    def __init__(self) -> None:
        self.started = False
        self.ended: Event | None = None
        self.injects: frozenset[str] = frozenset()
        self.setup: Event | None = None  # the latest
        self.closed: tuple[Event, State] | None = None  # that connection's, and the state before
        self.left: Event | None = None
        self.unanswered: dict[str | None, Event] = {}  # the timeout of each call, by its id
        self.exit: Event | None = None
        # How many calls there were when the client first had a whole answer, and so could leave.
        self.answered: int | None = None
        self.asked_again = False  # it has typed a turn since its last whole answer
        self.is_server = False  # the player called it, so it should outlive any one call
        self._had_input = False

    @property
    def running(self) -> bool:
        return self.started and not self.ended

    @property
    def crashed(self) -> bool:
        """The SDK raises when a server closes, so an exit that follows that is no crash."""
        exit = self.exit and self.exit.parts[0]
        cut_off = self.closed is not None and self.closed[0].dir == "server" and not self.is_server
        return isinstance(exit, player.Exit) and exit.code != 0 and not cut_off

    @property
    def ending(self) -> str:
        """A sentence to add to a message, after a space. Empty if the client is still running."""
        exit = self.exit and self.exit.parts[0]
        return f" It {exit.how}." if isinstance(exit, player.Exit) else ""

    def could_leave_before(self, call: Call) -> bool:
        return self.answered is not None and call.number > self.answered and not self.asked_again

    def observe(self, part: p.Part, before: State, event: Event) -> None:
        if isinstance(part, player.ScriptStart):
            self.started, self.injects = True, part.injects
        if not self.running:
            return
        match part:
            case p.ClientContent() | p.RealtimeText() | p.MicAudio():
                self.asked_again |= not isinstance(part, p.MicAudio)
                if not self._had_input:  # what came before was a greeting
                    self._had_input, self.answered = True, None
            case p.TurnEnd() if _ends_the_work(part, before.connection):
                self.answered = len(before.calls) if self.answered is None else self.answered
                self.asked_again = False
            case p.CallerOpen():
                self.is_server = part.dialect != "device"
            case p.Setup():
                self.setup, self.closed = event, None
            case p.Close() if self.setup and self.setup.conn == event.conn:
                self.closed = self.closed or (event, before)
            case player.ClientLeft():
                self.left = event
            case player.Timeout(awaited="response"):
                self.unanswered[part.call_id] = event
            case player.Exit():
                self.exit = event
            case player.ScriptEnd():
                self.ended = event


def _ends_the_work(part: p.TurnEnd, connection: Connection) -> bool:
    if part.status is not None or connection.profile.extended_thinking:
        return part.status is p.Status.IDLE
    unspoken = () if connection.profile.blocking_default else connection.calls.unspoken
    return not (connection.calls.open or unspoken)
