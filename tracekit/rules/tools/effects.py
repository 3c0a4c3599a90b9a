"""Tools that run twice, or whose side effect nobody accounts for."""

from collections.abc import Iterator

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Effect
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, at, on, twice
from tracekit.rules.engine.symptoms import Symptom


class DuplicateExecution(Rule):
    """A tool starts twice for one call, or a side effect is committed twice for one key.

    This is how a card gets charged twice.
    """

    name = "duplicate-execution"
    severity = Severity.ERROR
    needs = (Need.EXECUTION,)
    shows = (Symptom.DUPLICATE_ACTION,)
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

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._committed: dict[str | int, Event] = {}

    @on(p.ToolStarted)
    def _started(self, part: p.ToolStarted) -> None:
        call, event = actions.to_start(self.step.before, part.call_id), self.step.event
        if call and call.started:
            message = f"{call.label} was started {twice(call.started, event)}."
            advice = frameworks.REDELIVERED_CALL if call.redelivered else {}
            self.report(
                event,
                message,
                call.issued,
                call.started,
                since=call.started.seq,
                in_framework=advice,
            )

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
                message = f"The side effect {what} was committed {twice(first, event)}."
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

    def provisional(self) -> Iterator[Finding | None]:
        for call in self.step.after.calls:
            if call.effect is Effect.NEEDS_RECONCILING and call.committed:
                fate = call.stage.lower().replace("_", " ")
                message = (
                    f"{call.label} was {fate}, but its side effect was committed "
                    f"{at(call.committed)} and never reconciled."
                )
                yield self.finding(call.committed, message, call.issued, call.abandoned)
