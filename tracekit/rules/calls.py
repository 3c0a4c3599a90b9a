"""Rules about what becomes of a call."""

from collections.abc import Iterator
from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call, Effect
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, Step, at, on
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

    def conclude(self) -> Iterator[Finding | None]:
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
                self.report(event, message, call.issued)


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


class RepeatedCall(Rule):
    """A new call has the name and arguments of one that is still open.

    Unless the tool is idempotent, the action happens twice.
    """

    name = "repeated-call"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.CLIENT,)
    help = "Key the work by tool and arguments, and give both calls the one result."
    bad = """
        tasks.create_task(refund(**call.args))
    """
    good = """
        key = call.name, json.dumps(call.args, sort_keys=True)
        running[key] = running.get(key) or tasks.create_task(refund(**call.args))
    """

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._latest: dict[tuple[int, str, str], int] = {}

    @on(p.ToolCall)
    def _issued(self, part: p.ToolCall) -> None:
        calls = self.step.after.calls
        # On the wire a call without `args` has none. A log with no setup may have left them out.
        unknown = part.args is None and self.step.after.connection.setup is None
        if unknown or len(calls) == len(self.step.before.calls):
            return
        new = calls[len(calls)]
        key = new.generation, new.name, part.args or "{}"
        if key in self._latest and (old := calls[self._latest[key]]).is_open:
            message = f"{new.label} repeats {old.label}, still open, with the same arguments."
            self.report(new.issued, message, old.issued)
        self._latest[key] = new.number


class DuplicateExecution(Rule):
    """A tool starts twice for one call, or a side effect is committed twice for one key.

    This is how a card gets charged twice.
    """

    name = "duplicate-execution"
    severity = Severity.ERROR
    needs = (Need.EXECUTION,)
    help = "Claim each call id once before running it, and pass an idempotency key to the backend."
    bad = """
        for call in message.tool_call.function_calls:
            tasks.create_task(run(call))
    """
    good = """
        for call in message.tool_call.function_calls:
            if call.id not in claimed:
                claimed.add(call.id)
                tasks.create_task(run(call))
    """

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._committed: dict[str | int, Event] = {}

    @on(p.ToolStarted)
    def _started(self, part: p.ToolStarted) -> None:
        call, event = actions.signalled(self.step.before, part.call_id), self.step.event
        if call and call.started:
            message = f"{call.label} was started {at(call.started)} and again {at(event)}."
            self.report(event, message, call.issued, call.started, since=call.started.seq)

    @on(p.SideEffect)
    def _side_effect(self, part: p.SideEffect) -> None:
        call, event = actions.signalled(self.step.before, part.call_id), self.step.event
        key = part.key or (call.number if call else None)
        if key is None or part.status not in ("committed", "reconciled"):
            return
        first = self._committed.pop(key, None)
        if part.status == "committed":
            self._committed[key] = event
            if first:
                what = f"of {call.label}" if call else "with one key"
                message = f"The side effect {what} was committed {at(first)} and again {at(event)}."
                self.report(event, message, first)


class UnreconciledSideEffect(Rule):
    """A side effect is committed for a call that was cancelled, timed out or lost, and is never
    reconciled.

    The action happened, while the model and the caller believe that it did not.
    """

    name = "unreconciled-side-effect"
    severity = Severity.ERROR
    needs = (Need.EFFECTS, Need.CLIENT)
    help = 'Undo the action or tell the caller, then mark the side effect "reconciled".'
    bad = """
        except asyncio.CancelledError:
            return  # the refund may have gone through
    """
    good = """
        except asyncio.CancelledError:
            await undo_if_committed(key)
            rec.mark("side_effect", call_id=call.id, key=key, status="reconciled")
    """

    def conclude(self) -> Iterator[Finding | None]:
        for call in self.step.after.calls:
            if call.effect is Effect.NEEDS_RECONCILING and call.committed:
                fate = call.stage.lower().replace("_", " ")
                message = (
                    f"{call.label} was {fate}, but its side effect was committed "
                    f"{at(call.committed)} and never reconciled."
                )
                yield self.finding(call.committed, message, call.issued, call.abandoned)
