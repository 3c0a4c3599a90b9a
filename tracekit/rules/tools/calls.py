"""Faults in the calls that the model makes."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, Step, on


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
