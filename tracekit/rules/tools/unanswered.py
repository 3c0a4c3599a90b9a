"""Calls that get no answer, or a late one."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.leaving import could_not_be_saved
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import TaskFailed, TaskWaiting
from tracekit.rules import frameworks
from tracekit.rules.engine import tasks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, Side, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration

_GRACE_MS = 1000  # an app that has caught a tool's exception answers within this
_LONG_WAIT_MS = 5000  # a caller who hangs up after this has given up
_MAY_BE_SLOW = (
    "Send a response for every call, including unknown tools and tools that raise. "
    "If the tool is only slow, give it longer with --timeout SECONDS."
)


def _waited(call: Call, until: Event | None) -> float:
    return elapsed(call.interim or call.issued, until) or 0


def about(call: Call, fix: str | None = None, **more: Any) -> dict[str, Any]:
    """The details of a finding about a call with no answer: why it may have none, and where."""
    note = tasks.sentence(call.task)
    if call.shares_id:
        note = f" Another open call had the same id, and may have replaced it in the app.{note}"
        fix = "Answer each call that arrives, even if its id is that of another."
    fix = tasks.advice(call.task) or fix
    return {"call": call, "culprit": call.task, "note": note, "help": fix, **more}


def _advice(step: StepView, call: Call) -> Mapping[str, frameworks.Advice]:
    never_run = Need.READS in step.has and not (call.started or call.task)
    return frameworks.TOOL_ANSWERS | (frameworks.TOOL_NEVER_RUN if never_run else {})


def _task_failed(call: Call, close: Event) -> bool:
    """Whether an exception, and not the close, is why the call got no answer."""
    report = call.task.parts[0] if call.task else None
    if not isinstance(report, TaskFailed):
        return False
    fatal = report.caught_by is None and close.dir == "client"
    return fatal or (elapsed(call.task, close) or 0) >= _GRACE_MS


class CallUnanswered(Rule):
    """A call is never answered or cancelled although its connection goes on for {threshold}.

    The model waits for the result, or carries on without it, and the caller's request is lost.
    An interim response is no answer, but it starts the wait again. If the call's task has failed,
    it fires however soon the connection ends.
    """

    name = "call-unanswered"
    severity = Severity.ERROR
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = 30_000
    shows = (Symptom.NO_ANSWER,)
    explains = (Symptom.NO_ANSWER, Symptom.SILENCE, Symptom.LATE_RESULT)
    help = "Send a response for every call, including unknown tools and tools that raise."
    bad = """
        if call.name in TOOLS:
            await respond(call, await TOOLS[call.name](**call.args))
    """
    good = """
        try:
            result = await TOOLS[call.name](**call.args)
        except Exception as error:
            result = {"error": type(error).__name__}
        await respond(call, result)
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._overdue: set[int] = set()

    @on(p.ToolCall)
    def _issued(self, part: p.ToolCall) -> None:
        number = len(self.step.after.calls)
        if number > len(self.step.before.calls):
            self.step.later(self.step.event, self.threshold_ms, partial(self._due, number))

    def _due(self, number: int) -> None:
        call = self.step.after.calls[number]
        if call.is_open and self.step.goes_on(self.step.connection(call.issued)):
            self._overdue.add(number)

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        event = self.step.event
        for number in self.step.before.connection.calls.open:
            self._overdue.discard(number)
            call = self.step.after.calls[number]
            if call.id in self.step.played.unanswered:  # a test has stopped waiting for it
                overdue = not (call.task and call.task.kind == TaskWaiting.kind)
            else:
                overdue = _waited(call, event) >= self.threshold_ms
            if overdue or _task_failed(call, event):
                self.emit(self._finding(call, event))

    def provisional(self) -> Iterator[Finding | None]:
        for call in map(self.step.after.calls.__getitem__, sorted(self._overdue)):
            end = call.lost or self.step.latest
            if not (call.response or call.cancelled) and _waited(call, end) >= self.threshold_ms:
                yield self._finding(call, end)

    def _finding(self, call: Call, end: Event | None) -> Finding | None:
        since = None if call.id else 0  # a gap shifts matching by name
        fix = _MAY_BE_SLOW if call.id in self.step.played.unanswered else None
        details = about(call, fix, since=since, in_framework=_advice(self.step, call))
        if call.task and call.task.kind == TaskFailed.kind:
            message = f"{call.label} was never answered."
            explains = (*self.explains, Symptom.CALL_DROPPED, Symptom.READY_EARLY)
            return self.finding(
                call.task,
                message,
                call.issued,
                call.lost,
                shows=(Symptom.TOOL_RAISED,),
                explains=explains,
                **details,
            )
        message = (
            f"{call.label}, called {at(call.issued)}, was never answered, although the "
            f"connection went on for {duration(elapsed(call.issued, end))}."
        )
        return self.finding(call.issued, message, call.lost, **details)


class CallLostOnDisconnect(Rule):
    """A connection closes with a call open, sooner than {threshold} after the call.

    The tool may have run, and its id will mean nothing on the next connection. If the client hangs
    up after the call has waited many seconds, the missing answer is the cause and the hang-up its
    effect.
    """

    name = "call-lost-on-disconnect"
    severity = Severity.WARNING
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = CallUnanswered.threshold_ms
    threshold_follows = CallUnanswered  # which starts where this one ends
    shows = (Symptom.NO_ANSWER, Symptom.CALL_LOST)
    explains = (Symptom.SILENCE, Symptom.LATE_RESULT)
    help = (
        "Answer open calls before closing; after a drop, reconcile them and tell the new session."
    )
    bad = """
        if message.go_away:
            break
    """
    good = """
        if message.go_away:
            await finish_open_calls()
            break
    """

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        was, event, played = self.step.before.connection, self.step.event, self.step.played
        for call in self.step.before.open_calls:
            waited = _waited(call, event)
            if (
                waited >= self.threshold_ms
                or _task_failed(call, event)
                or call.id in played.unanswered
            ):
                continue
            message = f"The {close.by} ended the connection {at(event)} with {call.label} open"
            open_for = elapsed(call.issued, event) or 0
            message += f", after it had waited {duration(open_for)}." if open_for >= 1 else "."
            fix: str | None = None
            advice: Mapping[str, frameworks.Advice] = {}
            blames: Side = "client" if close.by == "client" else "server"
            lost, closed = self.step.after.calls[call.number], self.step.after.connection
            hung_up = self.step.after.caller.close
            if (played.running and hung_up and hung_up.by != "app") or (
                played.running
                and (could_not_be_saved(lost, closed) or played.could_leave_before(call))
            ):
                blames = "server"
            elif close.ends_script:
                message = f"The replay ended {at(event)} with {call.label} still unanswered."
                fix = CallUnanswered.help
            elif close.by == "client" and was.go_away:
                advice = frameworks.EARLY_RECONNECT
            elif close.by == "client" and waited >= _LONG_WAIT_MS:
                message += " The missing answer is the cause, and the hang-up its effect."
                fix, advice = CallUnanswered.help, _advice(self.step, call)
            details = about(call, fix, blames=blames, in_framework=advice)
            self.report(event, message, call.issued, **details)


class SlowCall(Rule):
    """A call is answered after more than {threshold}. The caller is left waiting."""

    name = "slow-call"
    severity = Severity.INFO
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = 8000
    help = "Give the tool a deadline, or make it faster."
    bad = """
        result = await lookup(**call.args)
    """
    good = """
        result = await asyncio.wait_for(lookup(**call.args), 8)
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call, event = actions.answered_by(self.step.before, part), self.step.event
        if call and not (call.response or call.cancelled or part.interim):
            took = elapsed(call.issued, event)
            if took and took > self.threshold_ms:
                self.report(event, f"{call.label} took {duration(took)}.", call.issued)
