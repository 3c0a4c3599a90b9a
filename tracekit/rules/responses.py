"""Rules about the tool responses that the client sends."""

from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, Step, at, on
from tracekit.text import duration


def _call(step: Step, response: p.ToolResponse) -> Call | None:
    return actions.answered_by(step.before, response)


def _label(response: p.ToolResponse) -> str:
    return " ".join(filter(None, (response.name, response.id))) or "a call with no id or name"


class DuplicateResponse(Rule):
    """A call gets a second final response. The model may speak or act on the result twice.

    Sending it again to a resumed session does not count, since the handle may predate the first.
    """

    name = "duplicate-response"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.SERVER)
    help = "Let completion, timeout and retry compete for one claim, and send only the winner."
    bad = """
        loop.call_later(8, send_timeout, call)
        await respond(call, await run(call))
    """
    good = """
        async def answer(call, result):
            if pending.pop(call.id, None):
                await respond(call, result)
    """

    _connected = 0  # the seq of the latest setup

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        self._connected = self.step.event.seq

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call, event = _call(self.step, part), self.step.event
        if call is None or call.response is None or part.interim:
            return
        now = self.step.after.connection
        resumed = now.setup and now.setup.handle and now.generation > call.generation
        if not (resumed and call.response.seq < self._connected):
            message = f"{call.label} was answered {at(call.response)} and again {at(event)}."
            since = call.response.seq if call.id else 0  # a gap shifts matching by name
            self.report(event, message, call.issued, call.response, since=since)


class UnknownCallId(Rule):
    """A response matches no call in the trace. The real call, if there is one, goes on waiting.

    If the trace resumes a session from elsewhere, the call may be in another trace. A result is
    then a warning, and an error, which is a known way to unstick the session, is no finding.
    """

    name = "unknown-call-id"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.SERVER)
    help = "Copy the id from the call, and keep each session's calls apart."
    bad = """
        FunctionResponse(id=str(uuid4()), name=call.name, response=result)
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=result)
    """

    _resumed_from_elsewhere: bool | None = None

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        if self._resumed_from_elsewhere is None:
            self._resumed_from_elsewhere = setup.handle is not None

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        if _call(self.step, part):
            return
        answered, event = f"The client answered {_label(part)}", self.step.event
        open_calls = [call.issued for call in self.step.before.open_calls[:3]]
        if not self._resumed_from_elsewhere:
            self.report(event, f"{answered}, which the server never called.", *open_calls, since=0)
        elif part.ok:
            message = f"{answered}, which the server has not called since the session was resumed."
            self.report(event, message, *open_calls, since=0, severity=Severity.WARNING)


class ResultAcrossReconnect(Rule):
    """A successful result answers a call of an earlier connection.

    Call ids do not usefully survive a reconnect, so the model may never use it. An error for an
    old id is fine: that is a known way to unstick a resumed session.
    """

    name = "result-across-reconnect"
    severity = Severity.WARNING
    needs = (Need.CLIENT, Need.SERVER)
    help = "Tie each call to its connection, and give a late result to the new one as context."
    bad = """
        await self.session.send_tool_response(function_responses=response)  # a new session
    """
    good = """
        if call_session is self.session:
            await self.session.send_tool_response(function_responses=response)
        else:
            await self.session.send_client_content(turns=summary, turn_complete=False)
    """
    _IF_RESENT = (
        "The old connection had this result too. If it is resent because the handle predates it, "
        "as LiveKit does, check that the model does not speak or act on it twice."
    )

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call, now = _call(self.step, part), self.step.after.connection
        if call and part.ok and not part.interim and call.generation < now.generation:
            message = (
                f"The result of {call.label}, a call of connection {call.generation}, "
                f"was sent{' again' if call.response else ''} on connection {now.generation}."
            )
            fix = self._IF_RESENT if call.response else None
            self.report(self.step.event, message, call.issued, call.lost or call.response, help=fix)


class ResponseNameMismatch(Rule):
    """A response names another tool than its call does or, from Gemini 3.8 on, none.

    The model cannot use the result, and apologises for a system error.
    """

    name = "response-name-mismatch"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.SERVER)
    help = "Copy the name from the call."
    bad = """
        FunctionResponse(id=call.id, response=result)
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=result)
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call = _call(self.step, part)
        if call is None or not call.name or part.name == call.name:
            return
        if part.name or self.step.after.connection.profile.since(3, 8):
            message = f"The response to {call.label} names {part.name or 'no tool'}."
            self.report(self.step.event, message, call.issued)


class ResponseAfterCancel(Rule):
    """A response comes more than {threshold} after its call was cancelled.

    The tool kept running after the caller changed their mind. A response that merely crosses
    the cancellation in flight is fine.
    """

    name = "response-after-cancel"
    severity = Severity.WARNING
    needs = (Need.TIMES, Need.CLIENT, Need.SERVER)
    threshold_ms = 1000
    help = "On tool_call_cancellation, cancel the call's task and send nothing."
    bad = """
        if message.tool_call_cancellation:
            pass
    """
    good = """
        for call_id in message.tool_call_cancellation.ids:
            if task := pending.pop(call_id, None):
                task.cancel()
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call, event = _call(self.step, part), self.step.event
        late = elapsed(call.cancelled, event) if call and not call.response else None
        if call and late and late > self.threshold_ms:
            message = f"{call.label} was answered {duration(late)} after it was cancelled."
            self.report(event, message, call.issued, call.cancelled)


class ResultNeverSpoken(Rule):
    """No progress for {threshold} after a final result, with no other call open.

    The tool ran and the caller was never told. `SILENT` results are exempt.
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
        call, calls = _call(self.step, part), self.step.after.connection.calls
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
    """A response to the extended-thinking model has `scheduling`. The server closes with 1007."""

    name = "scheduling-unsupported"
    severity = Severity.ERROR
    needs = (Need.MODEL, Need.CLIENT)
    gap_proof = explains_close = True
    help = "Leave scheduling out of responses to the extended-thinking model."
    bad = """
        FunctionResponse(id=call.id, name=call.name, response=result, scheduling="INTERRUPT")
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=result)
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        if part.scheduling and self.step.after.connection.profile.extended_thinking:
            message = f"The response to {_label(part)} has scheduling {part.scheduling}."
            self.report(self.step.event, message)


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
        if part.interim and self.step.after.connection.profile.extended_thinking:
            message = (
                f"The response to {_label(part)} has willContinue; the model takes it as final."
            )
            self.report(self.step.event, message)
