"""Responses that match no open call."""

from tracekit.lifecycle import actions
from tracekit.protocol import parts as p
from tracekit.protocol.event import elapsed
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, on, twice
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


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
        call, event = actions.answered_by(self.step.before, part), self.step.event
        if call is None or call.response is None or part.interim:
            return
        now = self.step.after.connection
        resumed = now.setup and now.setup.handle and now.generation > call.generation
        if not (resumed and call.response.seq < self._connected):
            message = f"{call.label} was answered {twice(call.response, event)}."
            since = call.response.seq if call.id else 0  # a gap shifts matching by name
            resent = frameworks.RESENT_RESULT if call.generation < now.generation else {}
            advice = frameworks.REDELIVERED_CALL if call.redelivered else resent
            self.report(
                event, message, call.response, call.issued, since=since, in_framework=advice
            )


class UnknownCallId(Rule):
    """A response matches no call in the trace. The real call, if there is one, goes on waiting.

    If the trace resumes a session from elsewhere, the call may be in another trace. A result is
    then a warning, and an error, which is a known way to unstick the session, is no finding.
    """

    name = "unknown-call-id"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.SERVER)
    explains = (Symptom.NO_ANSWER,)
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
        if actions.answered_by(self.step.before, part):
            return
        answered, event = f"The client answered {part.label}", self.step.event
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
    shows = (Symptom.LATE_RESULT,)
    in_framework = frameworks.LATE_RESULT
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
        call, now = actions.answered_by(self.step.before, part), self.step.after.connection
        if call and part.ok and not part.interim and call.generation < now.generation:
            message = (
                f"The result of {call.label}, a call of connection {call.generation}, "
                f"was sent{' again' if call.response else ''} on connection {now.generation}."
            )
            fix = self._IF_RESENT if call.response else None
            on_purpose = call.response and self.step.framework.resends_results
            self.report(
                self.step.event,
                message,
                call.issued,
                call.lost or call.response,
                help=fix,
                call=call,
                severity=Severity.INFO if on_purpose else None,
                in_framework={} if on_purpose else None,
            )


class ResponseNameMismatch(Rule):
    """A response names another tool than its call does or, from Gemini 3.8 on, none.

    The model cannot use the result, and apologises for a system error.
    """

    name = "response-name-mismatch"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.SERVER)
    explains = (Symptom.SILENCE,)
    in_framework = frameworks.RESULT_NAME
    help = "Copy the name from the call."
    bad = """
        FunctionResponse(id=call.id, response=result)
    """
    good = """
        FunctionResponse(id=call.id, name=call.name, response=result)
    """

    @on(p.ToolResponse)
    def _answered(self, part: p.ToolResponse) -> None:
        call = actions.answered_by(self.step.before, part)
        if call is None or not call.name or part.name == call.name:
            return
        profile = self.step.after.connection.profile
        if part.name or (profile.known and profile.since(3, 8)):
            message = f"The response to {call.label} names {part.name or 'no tool'}."
            self.report(self.step.event, message, call.issued, call=call)


class ResponseAfterCancel(Rule):
    """A response comes more than {threshold} after its call was cancelled.

    The tool kept running after the caller changed their mind. A response that merely crosses
    the cancellation in flight is fine.
    """

    name = "response-after-cancel"
    severity = Severity.WARNING
    needs = (Need.TIMES, Need.CLIENT, Need.SERVER)
    threshold_ms = 1000
    rests_on_timing = True
    in_framework = frameworks.CANCELLED_CALL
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
        call, event = actions.answered_by(self.step.before, part), self.step.event
        late = elapsed(call.cancelled, event) if call and not call.response else None
        if call and late and late > self.threshold_ms:
            message = f"{call.label} was answered {duration(late)} after it was cancelled."
            self.report(event, message, call.issued, call.cancelled)
