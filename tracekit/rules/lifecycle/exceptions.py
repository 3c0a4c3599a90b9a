"""Exceptions in the app's own code."""

from tracekit.lifecycle import actions
from tracekit.protocol import places
from tracekit.rules import frameworks
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom

_ENDS_THE_CALL = "Catch it, unless this is how the app ends a call."
_ENDS_THE_TASK = "Catch it in the task, or await the task: until then nobody knows that it ended."


class UncaughtException(Rule):
    """A tool raises inside a framework, or an exception ends a task or leaves `connect`.

    A framework catches the tool's exception and tells the model little or nothing. The other two
    are `info`, because a healthy app may end its calls that way. An exception that leaves a call
    without an answer is named in the finding about that call.
    """

    name = "uncaught-exception"
    severity = Severity.WARNING
    gap_proof = True
    help = 'Catch it in the tool and answer with {"error": ...}, so the model can tell the caller.'
    bad = """
        async def refund(invoice_id):
            return {"refunded": invoices[invoice_id]}
    """
    good = """
        async def refund(invoice_id):
            if invoice_id not in invoices:
                return {"error": "There is no such invoice."}
            return {"refunded": invoices[invoice_id]}
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._named: set[tuple[str | None, tuple[places.Place, ...]]] = set()

    @on(places.TaskFailed)
    def _task_failed(self, part: places.TaskFailed) -> None:
        event, raised = self.step.event, part.exception_type or "an exception"
        if part.caught_by == "framework":
            call = actions.signalled(self.step.before, part.call_id)
            tool = call.label if call else part.tool or "A tool"
            message = f"{tool} raised {raised} {at(event)}, and the framework caught it."
            self.report(
                event,
                message,
                call and call.issued,
                call=call,
                shows=(Symptom.TOOL_RAISED,),
                in_framework=frameworks.TOOL_ERRORS,
            )
        elif not (part.call_id or part.tool) and self._is_new(part.exception_type):
            message = f"A task of the app ended with {raised} {at(event)}."
            self.report(event, message, severity=Severity.INFO, help=_ENDS_THE_TASK)

    @on(places.AppException)
    def _left_connect(self, part: places.AppException) -> None:
        event, raised = self.step.event, part.exception_type or "An exception"
        message = f"{raised} left the connect block {at(event)}, which ended the connection."
        self.report(event, message, severity=Severity.INFO, help=_ENDS_THE_CALL)

    def _is_new(self, exception_type: str | None) -> bool:
        """A task that is started again and again fails on the same line each time."""
        where = exception_type, self.step.event.at[:1]
        new = where not in self._named
        self._named.add(where)
        return new
