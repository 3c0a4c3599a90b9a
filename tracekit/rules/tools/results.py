"""Results that the model refuses, or never speaks."""

from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection
from tracekit.lifecycle.waiting import For
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class ResultNeverSpoken(Rule):
    """No progress for {threshold} after a final result, with no other call open.

    The tool ran and the caller was never told. A result is exempt if its `scheduling` is `SILENT`,
    beside `response` or inside it. It also fires if the caller hangs up after half of that time.
    """

    name = "result-never-spoken"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.TIMES, Need.CLIENT, Need.SERVER, Need.SPEECH)
    threshold_ms = 20_000
    shows = (Symptom.SILENCE,)
    help = "Send one final response before the model goes IDLE; if it stays quiet, prompt it."
    bad = """
        await respond(call, result)  # and assume that the caller hears it
    """
    good = """
        await respond(call, result)
        if not await model_speaks_within(10):
            await session.send_realtime_input(text="Tell the caller the result.")
    """

    _latest: tuple[Call, Event] | None = None  # the last result, until it is reported

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call, calls = actions.answered_by(self.step.before, part), self.step.after.connection.calls
        if call and call.is_open and call.number in calls.unspoken and not calls.open:
            result = self._latest = call, self.step.event
            self.step.later(self.step.event, self.threshold_ms, partial(self._due, result))

    def _due(self, result: tuple[Call, Event]) -> None:
        if result is self._latest:
            self._judge(self.step.connection(result[1]), f"{duration(self.threshold_ms)}.")

    @on(p.Close, p.HangUp)
    def _call_ends(self, part: p.Close | p.HangUp) -> None:
        was, event = self.step.before.connection, self.step.event
        wait = self.step.waits.of(was, self.step.before) if self.step.hung_up(part) else None
        if (
            wait
            and wait.what is For.RESULT
            and event.t_ms is not None
            and was.turn.status is not p.Status.IN_PROGRESS
        ):
            waited = event.t_ms - wait.silent_from_ms
            if waited >= self.threshold_ms / 2:
                self._judge(was, f"{duration(waited)}, until the caller hung up.", event)

    def _judge(self, now: Connection, how_long: str, end: Event | None = None) -> None:
        if self._latest is None:
            return
        call, response = self._latest
        progressed = now.turn.progress and now.turn.progress.seq > response.seq
        if call.number in now.calls.unspoken and not progressed:
            self._latest = None
            message = (
                f"The result of {call.label} was sent {at(response)}, "
                f"and the model said nothing for {how_long}"
            )
            self.report(response, message, call.issued, end, call=call)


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
    in_framework = frameworks.SCHEDULING
    help = "Leave scheduling out of responses to a model with extended thinking."
    bad = """
        FunctionResponse(id=call.id, name=call.name, response=result, scheduling="INTERRUPT")
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=result)
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        profile = self.step.after.connection.profile
        if part.scheduling and profile.extended_thinking:
            message = f"The response to {part.label} has scheduling {part.scheduling}."
            advice = frameworks.for_model(self.in_framework, profile)
            self.report(self.step.event, message, refusal=1007, in_framework=advice)


class InterimResponseUnsupported(Rule):
    """A response to the extended-thinking model has `willContinue`.

    The model takes it as final, so the real result is never spoken.
    """

    name = "interim-response-unsupported"
    severity = Severity.WARNING
    needs = (Need.MODEL, Need.CLIENT)
    gap_proof = True
    explains = (Symptom.NO_ANSWER, Symptom.SILENCE)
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
            self.report(self.step.event, message, call=actions.answered_by(self.step.before, part))
