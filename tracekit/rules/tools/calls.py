"""Faults in the calls that the model makes."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, on
from tracekit.rules.engine.symptoms import Symptom


class RepeatedCall(Rule):
    """A new call has the name and arguments of one that is still open.

    Unless the tool is idempotent, the action happens twice.
    """

    name = "repeated-call"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.CLIENT,)
    explains = (Symptom.DUPLICATE_ACTION,)
    help = "Key the work by tool and arguments, and give both calls the one result."
    bad = """
        tasks.create_task(refund(**call.args))
    """
    good = """
        key = call.name, json.dumps(call.args, sort_keys=True)
        running[key] = running.get(key) or tasks.create_task(refund(**call.args))
    """

    def __init__(self, step: StepView) -> None:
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


def _hidden(name: str, given: frozenset[str]) -> bool:
    """Whether it may be there unseen: in a huge object, or hashed in two ways before version 3."""
    return "<fields>" in given or name.startswith("<text:")


class MissingArgument(Rule):
    """A call lacks an argument that its declaration requires.

    The server does not enforce `required`, in `parameters` or in `parametersJsonSchema`, so a tool
    that trusts it raises.
    """

    name = "missing-argument"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.SETUP, Need.SERVER)
    explains = (Symptom.NO_ANSWER, Symptom.TOOL_RAISED)
    help = (
        "Check the arguments, and answer with an error that names the missing one, so that the "
        "model asks or tries again. Declaring them in `parameters` may also help."
    )
    bad = """
        result = await lookup(call.args["invoice_id"])
    """
    good = """
        if "invoice_id" not in (call.args or {}):
            return await respond(call, {"error": "invoice_id is required"})
    """

    @on(p.ToolCall)
    def _issued(self, part: p.ToolCall) -> None:
        state = self.step.after
        declared, given = state.connection.tools.get(part.name), part.given or frozenset()
        if declared is None or len(state.calls) == len(self.step.before.calls):
            return
        missing = [name for name in declared.required if name not in given]
        missing = [name for name in missing if not _hidden(name, given)]
        if missing:
            call = state.calls[len(state.calls)]
            message = f"{call.label} lacks {', '.join(missing)}, which its declaration requires."
            self.report(
                self.step.event, message, call=call, since=0
            )  # a gap may hide a new declaration
