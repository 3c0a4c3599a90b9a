"""An app that takes the end of a turn for the end of the task."""

from collections.abc import Iterator
from dataclasses import replace

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.leaving import left_mid_task, unfinished_turn
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import AppException, TaskFailed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.tools.pending import Drop, Drops
from tracekit.text import duration

_GONE_MS = 1000  # an app that left a frame this long was not merely hanging up
_KEEP_CALLS = "Keep each call until you have sent its response: turn_complete does not end a call."
_KEEP_READING = (
    "Keep receiving until the model is IDLE and every call is answered: "
    "call session.receive() again when it ends."
)


def stopped_reading_at(step: StepView, part: p.ReadingStopped) -> Event | None:
    now, seen = step.after.connection, step.seen
    ended = unfinished_turn(seen)
    if now.app.gave_up:
        return None
    if step.event.read is None:
        # The log does not say what was read: go by the wait, or else by the signal's own place.
        return ended or unfinished_turn(now)
    read_no_further = seen is not None and seen.turn.progress is ended
    return ended if read_no_further or (part.waited_ms or 0) >= _GONE_MS else None


class ResetOnTurnComplete(Rule):
    """The app treats `turnComplete` as the end of the task.

    It fires when, after a `turnComplete` with IN_PROGRESS and before IDLE, the app reports `busy`
    false or stops reading for good. On any model it also fires when a `turnComplete` leaves a call
    open and the app at once clears `pending`, without answering it within {threshold}. If the
    only evidence is that the client closed within {threshold} of such a `turnComplete`, it
    is a warning, marked as inferred.

    A finished sentence is not a finished task. An app that resets here loses tool results and
    takes a new request while the last one is still running.
    """

    name = "reset-on-turn-complete"
    severity = Severity.ERROR
    wants = (Need.BUSY, Need.CLIENT)
    threshold_ms = 1000
    shows = (Symptom.READY_EARLY, Symptom.CALL_DROPPED)
    explains = (Symptom.NO_ANSWER, Symptom.EARLY_TURN)
    help = "Clear busy on interaction_status == IDLE, not on turn_complete."
    bad = """
        if content.turn_complete:
            busy = False
            pending.clear()
    """
    good = """
        if content.interaction_status == "IDLE":
            busy = False  # each call leaves `pending` when its own response is sent
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._reported: set[int] = set()
        self._went_ready: dict[int, list[Finding]] = {}  # by interaction, until its IDLE
        self._idle_after: dict[int, Event] = {}
        self._drops = Drops(self, self._dropped)
        self._exception: Event | None = None

    @on(p.AppState)
    def _app_reports(self, report: p.AppState) -> None:
        step = self.step
        if report.closing or step.seen is None or step.after.connection.app.gave_up:
            return
        ended = unfinished_turn(step.seen)
        if report.busy is False and ended and self._first_for(ended):
            message = f"The app went ready {at(step.event)}, on a turnComplete with IN_PROGRESS."
            dropped_calls = step.before.connection.app.pending and report.pending == frozenset()
            explains = self.explains if dropped_calls else (Symptom.EARLY_TURN,)
            if finding := self.finding(step.event, message, ended, explains=explains):
                self._went_ready.setdefault(step.seen.turn.interaction, []).append(finding)
                self._report_ready(step.seen.turn.interaction)

    @on(*Drops.KINDS)
    def _observe(self, part: p.Part) -> None:
        self._drops.observe(part)

    def _dropped(self, call: Call, drop: Drop) -> None:
        if drop.reset_by and self._first_for(drop.reset_by):
            message = (
                f"The app dropped {call.label} from pending {at(drop.event)}, after a turnComplete "
                f"that left it open, and did not answer it."
            )
            self.report(drop.event, message, call.issued, drop.reset_by, help=_KEEP_CALLS)

    @on(AppException, TaskFailed)
    def _raised(self, part: AppException | TaskFailed) -> None:
        self._exception = self.step.event

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        if part.status is p.Status.IDLE:
            interaction = self.step.before.connection.turn.interaction
            self._idle_after.setdefault(interaction, self.step.event)
            self._report_ready(interaction)

    def _report_ready(self, interaction: int) -> None:
        """The finding waits for the IDLE, to say how much longer the model worked."""
        idle = self._idle_after.get(interaction)
        if idle is None:
            return
        for finding in self._went_ready.pop(interaction, ()):
            longer = elapsed(finding.evidence[-1], idle) or 0
            amended = replace(
                finding,
                message=f"{finding.message} The model worked {duration(longer)} longer.",
                related=(*finding.related, idle.seq),
                evidence=(*finding.evidence, idle),
            )
            self.emit(amended if longer > 0 else finding)

    @on(p.ReadingStopped)
    def _reading_stopped(self, part: p.ReadingStopped) -> None:
        ended = stopped_reading_at(self.step, part)
        if ended and self._first_for(ended):
            message = (
                f"The app stopped reading after the turnComplete with IN_PROGRESS {at(ended)}, "
                "and never saw the rest of the model's work."
            )
            self.report(self.step.event, message, ended, help=_KEEP_READING)

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        state, event = self.step.before, self.step.event
        if (
            close.by != "client"
            or state.connection.app.gave_up
            or self.step.framework.outlives_turns
        ):
            return
        unfinished = left_mid_task(state, event, self.threshold_ms)
        raised = elapsed(self._exception, event)
        if unfinished is None or (raised is not None and raised <= self.threshold_ms):
            return
        ended, call = unfinished
        # A caller may hang up on a silent turn, and a log with no client frames has no results.
        if call and not (call.is_open and Need.CLIENT in self.step.has):
            return
        if self._first_for(ended):
            what = f"that left {call.label} open" if call else "with IN_PROGRESS"
            message = (
                f"The client closed {duration(elapsed(ended, event))} after a turnComplete {what}. "
                "Inferred from that timing alone: the caller may simply have hung up."
            )
            self.report(
                event,
                message,
                *(ended, call and call.issued),
                severity=Severity.WARNING,
                inferred=True,
                help=_KEEP_READING,
            )

    def _first_for(self, ended: Event) -> bool:
        """One finding for each turnComplete, however many forms show it."""
        first = ended.seq not in self._reported
        self._reported.add(ended.seq)
        return first

    def provisional(self) -> Iterator[Finding | None]:
        for waiting in self._went_ready.values():
            yield from waiting
