"""Calls that get no answer, or a late one."""

from collections.abc import Iterator
from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, Side, Step, at, on
from tracekit.text import duration


def _waited(call: Call, until: Event | None) -> float:
    return elapsed(call.interim or call.issued, until) or 0


class CallUnanswered(Rule):
    """A call is never answered or cancelled although its connection goes on for {threshold}.

    The model waits for the result, or carries on without it, and the caller's request is lost.
    An interim response is no answer, but it starts the wait again.
    """

    name = "call-unanswered"
    severity = Severity.ERROR
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = 30_000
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

    def __init__(self, step: Step) -> None:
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
        self._overdue.update(self.step.before.connection.calls.open)

    def provisional(self) -> Iterator[Finding | None]:
        for call in map(self.step.after.calls.__getitem__, sorted(self._overdue)):
            end = call.lost or self.step.latest
            if not (call.response or call.cancelled) and _waited(call, end) >= self.threshold_ms:
                went_on = elapsed(call.issued, end)
                message = (
                    f"{call.label}, called {at(call.issued)}, was never answered, "
                    f"although the connection went on for {duration(went_on)}."
                )
                since = None if call.id else 0  # a gap shifts matching by name
                yield self.finding(call.issued, message, call.lost, since=since)


class CallLostOnDisconnect(Rule):
    """A connection closes with a call open, sooner than {threshold} after the call.

    The tool may have run, and its id will mean nothing on the next connection.
    """

    name = "call-lost-on-disconnect"
    severity = Severity.WARNING
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = CallUnanswered.threshold_ms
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
        event = self.step.event
        for call in self.step.before.open_calls:
            if _waited(call, event) < self.threshold_ms:
                message = f"The {close.by} ended the connection {at(event)} with {call.label} open."
                blames: Side = "client" if close.by == "client" else "server"
                self.report(event, message, call.issued, blames=blames)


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
