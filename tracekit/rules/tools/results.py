"""Results that the model refuses, or never speaks."""

from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class ResultNeverSpoken(Rule):
    """No progress for {threshold} after a final result, with no other call open.

    The tool ran and the caller was never told. A result is exempt if its `scheduling` is `SILENT`,
    beside `response` or inside it.
    """

    name = "result-never-spoken"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.TIMES, Need.CLIENT, Need.SERVER, Need.SPEECH)
    threshold_ms = 20_000
    help = "Send one final response before the model goes IDLE; if it stays quiet, prompt it."
    bad = """
        await respond(call, result)  # and assume that the caller hears it
    """
    good = """
        await respond(call, result)
        if not await model_speaks_within(10):
            await session.send_realtime_input(text="Tell the caller the result.")
    """

    _latest: Event | None = None

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call, calls = actions.answered_by(self.step.before, part), self.step.after.connection.calls
        if call and call.is_open and call.number in calls.unspoken and not calls.open:
            self._latest = event = self.step.event
            self.step.later(event, self.threshold_ms, partial(self._judge, call, event))

    def _judge(self, call: Call, response: Event) -> None:
        now = self.step.connection(response)
        progressed = now.turn.progress and now.turn.progress.seq > response.seq
        if response is self._latest and call.number in now.calls.unspoken and not progressed:
            message = (
                f"The result of {call.label} was sent {at(response)}, "
                f"and the model said nothing for {duration(self.threshold_ms)}."
            )
            self.report(response, message, call.issued)


class SchedulingUnsupported(Rule):
    """A response to a model with extended thinking has `scheduling`.

    The server closes with 1007. So does `gemini-4-live` with a thinking level above `MINIMAL`.
    """

    name = "scheduling-unsupported"
    severity = Severity.ERROR
    needs = (Need.MODEL, Need.CLIENT)
    gap_proof = True
    explains = (Symptom.CLOSE,)
    refusable = True
    help = "Leave scheduling out of responses to a model with extended thinking."
    bad = """
        FunctionResponse(id=call.id, name=call.name, response=result, scheduling="INTERRUPT")
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=result)
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        if part.scheduling and self.step.after.connection.profile.extended_thinking:
            message = f"The response to {part.label} has scheduling {part.scheduling}."
            self.report(self.step.event, message, refusal=1007)


class InterimResponseUnsupported(Rule):
    """A response to the extended-thinking model has `willContinue`.

    The model takes it as final, so the real result is never spoken.
    """

    name = "interim-response-unsupported"
    severity = Severity.WARNING
    needs = (Need.MODEL, Need.CLIENT)
    gap_proof = True
    help = "Send the extended-thinking model one response per call: the final one."
    bad = """
        FunctionResponse(id=call.id, name=call.name, response=progress, will_continue=True)
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=await run(call))
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        if part.interim and self.step.after.connection.profile.sends_status:
            message = f"The response to {part.label} has willContinue; the model takes it as final."
            self.report(self.step.event, message)
