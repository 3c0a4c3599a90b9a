"""How a call ended."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import takewhile

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.moments import Moments
from tracekit.lifecycle.silences import Ending, Silence
from tracekit.lifecycle.state import Connection, State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import TaskFailed

_PATIENCE_MS = 5000  # a caller who leaves after waiting so long has given up
_OVERDUE_MS = 10_000  # a call that is unanswered for so long has failed
_IN_GOOD_ORDER = (None, 1000, 1001, 1005)


class Outcome(StrEnum):
    """A call has the first of these that applies."""

    REFUSED = "refused"
    CUT_OFF = "cut_off"
    DROPPED = "dropped"
    GAVE_UP = "gave_up"
    TOOL_FAILED = "tool_failed"
    COMPLETED = "completed"

    @property
    def words(self) -> str:
        return _WORDS.get(self, self.value)


_WORDS = {
    Outcome.CUT_OFF: "cut off by the process ending",
    Outcome.GAVE_UP: "the caller gave up",
    Outcome.TOOL_FAILED: "a tool failed",
}


def outcome_of(
    state: State, moments: Moments, silences: Sequence[Silence], last: Event | None
) -> Outcome:
    """`last` is the last event that has a time."""
    connections = state.connections
    accepted = moments.accepted or any(one.turn.progress for one in connections)
    if not accepted and (moments.error or any(map(_was_cut, connections))):
        return Outcome.REFUSED
    if moments.cut:
        return Outcome.CUT_OFF
    ending = moments.line.closed or moments.ending
    if _was_dropped(connections[-1], ending, moments.error):
        return Outcome.DROPPED
    end, waited_ms = ending and ending.parts[0], unanswered_ms(silences)
    if waited_ms and silences[-1].ended_by is Ending.DISCONNECT:
        if not (isinstance(end, p.Close) and end.ends_script):
            return Outcome.DROPPED
    elif waited_ms >= _PATIENCE_MS:
        by_app = isinstance(end, p.HangUp | p.CallerClose) and end.by == "app"
        return Outcome.DROPPED if by_app else Outcome.GAVE_UP
    return Outcome.TOOL_FAILED if failed_calls(state, last) else Outcome.COMPLETED


def unanswered_ms(silences: Sequence[Silence]) -> float:
    """How long the caller had waited for an answer when the call ended, asking again or not."""
    if not silences or silences[-1].ended_by not in (Ending.HANG_UP, Ending.DISCONNECT):
        return 0.0
    before = takewhile(lambda one: one.ended_by is Ending.CALLER_SPOKE, reversed(silences[:-1]))
    unanswered = [silences[-1], *before]
    return 0.0 if len(unanswered) == 1 and silences[-1].optional else sum(s.ms for s in unanswered)


def failed_calls(state: State, last: Event | None) -> list[Call]:
    """Each tool's last call, if it failed: a later one that succeeds makes up for a failure."""
    latest = {call.name: call for call in state.calls if not call.cancelled}
    has_client = any(one.setup for one in state.connections)
    return [
        call
        for call in latest.values()
        if call.outcome == "failure"
        or (call.response is None and has_client and _is_given_up(call, state, last))
    ]


def _is_given_up(call: Call, state: State, last: Event | None) -> bool:
    raised = call.task is not None and isinstance(call.task.parts[0], TaskFailed)
    overdue = (elapsed(call.issued, call.lost or last) or 0) >= _OVERDUE_MS
    return bool(raised or call.timed_out or overdue or call.while_out(state.tally).idles)


def _was_cut(connection: Connection) -> bool:
    close = connection.close
    if close is None or close.ends_script:
        return False
    if close.by == "server":
        return close.code not in _IN_GOOD_ORDER or connection.go_away is not None
    return close.by == "network" or close.handshake_failed


def _was_dropped(newest: Connection, ending: Event | None, error: Event | None) -> bool:
    """Whether the last connection failed before anyone had hung up."""
    end, progress = ending and ending.parts[0], newest.turn.progress
    if isinstance(end, p.CallerClose) and end.by == "network":
        return True
    failed = newest.closed if _was_cut(newest) else None
    if error and (progress is None or progress.seq < error.seq):
        failed = error
    return failed is not None and (ending is None or failed.seq <= ending.seq)
