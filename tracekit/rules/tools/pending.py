"""Follows the calls that leave the app's `pending`, for the two rules that judge that."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import AppLog, TaskFailed, TaskReturned
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule

_AT_ONCE_MS = 100  # a reset follows the read of its turnComplete within this


class Drop(NamedTuple):
    event: Event
    reset_by: Event | None  # the turnComplete on which the app cleared its calls, if it did
    interrupted: Event | None  # what it had last read, if that was an interruption


class Drops:
    """Calls back for each open call that is dropped, and not answered in the rule's threshold."""

    KINDS = (p.AppState, p.ReadLate, AppLog, p.Close)

    def __init__(self, rule: Rule, unanswered: Callable[[Call, Drop], None]) -> None:
        self._rule, self._step, self._unanswered = rule, rule.step, unanswered
        self._waiting: dict[int, Drop] = {}
        self._caught_up: Event | None = None  # the app's latest late read
        self._logged: Event | None = None  # its latest logged exception

    def observe(self, part: p.Part) -> None:
        step = self._step
        match part:
            case p.ReadLate():
                self._caught_up = step.event
            case AppLog() if part.exception_type:
                self._logged = step.event
            case p.Close():
                for number in step.before.connection.calls.open:
                    if part.by == "client":
                        self._judge(number, closing=True)
                    self._waiting.pop(number, None)
            case p.AppState() if part.pending is not None and not part.closing:
                self._reported(part.pending, went_ready=part.busy is False)

    def _reported(self, pending: frozenset[str], went_ready: bool) -> None:
        step, was = self._step, self._step.before.connection
        gone = (was.app.pending or frozenset()) - pending
        if not gone or step.seen is None or step.seen.closed or was.app.gave_up:
            return
        for call in step.after.open_calls:
            # The model itself may have dropped a blocking call at an interruption.
            let_go = step.seen.turn.interrupted and step.after.blocks_on(call)
            if call.id in gone and not let_go:
                reset = not pending and self._is_reset(call, step.seen, went_ready)
                turn = step.seen.turn
                self._waiting[call.number] = Drop(
                    step.event, turn.ended if reset else None, turn.interrupted
                )
                step.later(step.event, self._rule.threshold_ms, partial(self._judge, call.number))

    def _is_reset(self, call: Call, seen: Connection, went_ready: bool) -> bool:
        ended, event = seen.turn.ended, self._step.event
        if ended is None or ended.seq < call.issued.seq or call.shares_id:
            return False
        if seen.turn.interrupted and seen.turn.interrupted.seq > call.issued.seq:
            return False
        raised = self._logged is not None and self._logged.seq > call.issued.seq
        task_ended = call.task is not None and call.task.kind in (
            TaskFailed.kind,
            TaskReturned.kind,
        )
        if raised or task_ended or call.finished:
            return False
        if went_ready and seen.turn.status is p.Status.IN_PROGRESS:
            return True
        late = self._caught_up
        read = late if late and late.seq > ended.seq else ended
        return (elapsed(read, event) or 0) <= _AT_ONCE_MS

    def _judge(self, number: int, closing: bool = False) -> None:
        drop, call = self._waiting.pop(number, None), self._step.after.calls[number]
        if drop is None or call.response or call.cancelled or call.timed_out:
            return
        tidying_up = closing and drop.reset_by is None  # an app lets go of its calls as it hangs up
        back = call.id in (self._step.connection(drop.event).app.pending or ())
        # In a log with no client frames, every call looks unanswered.
        if Need.CLIENT in self._step.has and not (tidying_up or back):
            self._unanswered(call, drop)
