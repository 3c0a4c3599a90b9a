"""Work that is taken as done before its result is in."""

from tracekit.lifecycle import actions
from tracekit.protocol import parts as p
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.tools.unanswered import about


class PendingCallAtIdle(Rule):
    """An explicit IDLE arrives while a call of this connection is open.

    The model has finished without the result, so what it told the caller cannot reflect it. It is
    a warning when that IDLE ends an interrupted turn. A bare `turnComplete` is never IDLE here.
    """

    name = "pending-call-at-idle"
    severity = Severity.ERROR
    needs = (Need.CLIENT,)
    shows = (Symptom.NO_ANSWER,)
    explains = (Symptom.CALL_LOST,)
    help = "Answer every call before the model gives up: with an error if it fails or is slow."
    bad = """
        result = await lookup(**call.args)  # no deadline, and no response if it raises
        await respond(call, result)
    """
    good = """
        try:
            result = await asyncio.wait_for(lookup(**call.args), 8)
        except Exception as error:
            result = {"error": type(error).__name__}
        await respond(call, result)
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._reported_up_to: dict[int, int] = {}  # a call number for each connection

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        state, event = self.step.before, self.step.event
        if part.status is not p.Status.IDLE:
            return
        interrupted = state.connection.turn.interrupted
        reported = self._reported_up_to.get(event.conn, 0)
        self._reported_up_to[event.conn] = len(state.calls)
        for call in state.open_calls:
            if call.number > reported:
                message = f"The model went IDLE {at(event)} with {call.label} still unanswered"
                self.report(
                    event,
                    message + (", after an interruption." if interrupted else "."),
                    *(call.issued, call.interim, interrupted),
                    severity=Severity.WARNING if interrupted else None,
                    **about(call),
                )


class CompletionBeforeResult(Rule):
    """The app confirms success for a call that has no successful result yet, or a failed one.

    The caller is told that something happened which has not, and may not. `tool_finished` with
    `ok` false is a failure, whatever the response looks like.
    """

    name = "completion-before-result"
    severity = Severity.ERROR
    needs = (Need.CONFIRMATION, Need.CLIENT)
    help = "Confirm an action from its own result, never from turn_complete or IDLE."
    bad = """
        if content.interaction_status == "IDLE":
            show("Refund sent")
    """
    good = """
        result = await refund(**call.args)
        show("Refund sent" if result.ok else "The refund failed")
    """

    @on(p.ActionConfirmed)
    def _confirmed(self, part: p.ActionConfirmed) -> None:
        call, event = actions.signalled(self.step.before, part.call_id), self.step.event
        if call is None or part.outcome != "success" or call.outcome == "success":
            return
        if call.finished and call.outcome is None:
            return  # it finished, and the app did not say how
        why = "although it failed" if call.outcome else "before it had a result"
        message = f"The app confirmed success for {call.label} {at(event)}, {why}."
        self.report(event, message, call.issued, call.finished, call.response)
