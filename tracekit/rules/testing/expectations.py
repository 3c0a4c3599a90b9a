"""A response or a state that is not the one that the script waited for."""

from collections.abc import Iterator

from tracekit.lifecycle.calls import Call
from tracekit.protocol import player
from tracekit.protocol.event import elapsed
from tracekit.rules.engine import tasks
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


def _call(step: StepView, part: player.Mismatch) -> Call | None:
    return step.after.calls.find("id", part.call_id)


class NoResponse(Rule):
    """In a test, a call's tool is still at work when the player stops waiting for it.

    If its task has ended, or nothing is known of it, the finding is `call-unanswered`.
    """

    name = "no-response"
    severity = Severity.ERROR
    rests_on_timing = True
    shows = (Symptom.NO_ANSWER,)
    explains = (Symptom.SILENCE,)
    help = (
        "If the tool is only slow, give it longer with --timeout SECONDS. Otherwise give that "
        "wait a deadline, and answer with an error when it runs out."
    )
    bad = """
        result = await lookup(**call.args)
    """
    good = """
        result = await asyncio.wait_for(lookup(**call.args), 8)
    """

    def provisional(self) -> Iterator[Finding | None]:
        step, end = self.step, self.step.played.ended
        if not (end and step.played.unanswered):
            return
        named = {one.links.call for one in step.findings if Symptom.NO_ANSWER in one.links.shows}
        for call in step.after.calls.latest():
            still_open = (call.response or call.abandoned or end).seq >= end.seq
            if call.id in step.played.unanswered and still_open and call.number not in named:
                took = duration(elapsed(call.issued, end))
                message = f"{call.label} was too slow: it had no response after {took}."
                note = tasks.sentence(call.task)
                yield self.finding(
                    end, message, call.issued, call=call, culprit=call.task, note=note
                )


class WrongResult(Rule):
    """In a test, the client answers a call with another call's result."""

    name = "wrong-result"
    severity = Severity.ERROR
    help = "Keep each result with the id of the call that it is for, whatever finishes first."
    bad = """
        for finished in asyncio.as_completed(tasks):
            await respond(calls.pop(0), await finished)
    """
    good = """
        async def work(call):
            await respond(call, await run(call))
    """

    @on(player.Mismatch)
    def _mismatch(self, part: player.Mismatch) -> None:
        if part.expected == "own_result" and (call := _call(self.step, part)):
            message = f"The client answered {call.label} with another call's result."
            self.report(self.step.event, message, call.issued, culprit=call.response)


class ExpectationFailed(Rule):
    """The client does not meet an `expect` step of a scenario."""

    name = "expectation-failed"
    severity = Severity.ERROR
    rests_on_timing = True
    help = "Change the client or, if it is right, the scenario."
    bad = """
        await respond(call, {"output": "done"})
    """
    good = """
        await respond(call, {"output": {"invoice_id": call.args["invoice_id"]}})
    """

    @on(player.Mismatch)
    def _mismatch(self, part: player.Mismatch) -> None:
        event, call = self.step.event, _call(self.step, part)
        if part.expected == "handle":
            message = f"Step {part.step} expects the connection to use another handle."
            self.report(event, message, culprit=self.step.played.setup)
        elif call and part.expected != "own_result":
            what = "another response" if part.expected == "response" else "no response"
            message = f"Step {part.step} expects {what} to {call.label}."
            self.report(event, message, call.issued, culprit=call.response)

    @on(player.ExpectedState)
    def _state(self, part: player.ExpectedState) -> None:
        connection = self.step.after.connection
        reported = connection.app._asdict() | {"playback_ms": connection.playback.reported_ms}
        for name, wanted in part.values:
            if reported[name] not in (None, wanted):
                expected, got = _shown(wanted), _shown(reported[name])
                message = f"Step {part.step} expects {name} to be {expected}, and got {got}."
                self.report(self.step.event, message)


def _shown(value: object) -> str:
    if isinstance(value, frozenset):
        return f"[{', '.join(sorted(value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
