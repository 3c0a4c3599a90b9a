"""An app that does not read what the server sends."""

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.rules.lifecycle.reset import stopped_reading_at
from tracekit.text import duration


class ReceiverStalled(Rule):
    """A frame sat unread for {threshold} or longer.

    While the receive loop waits for a tool or a speaker it cannot see `interrupted`, a
    cancellation or the next call, so the agent talks over the caller.
    """

    name = "receiver-stalled"
    severity = Severity.WARNING
    needs = (Need.READS,)
    gap_proof = True
    threshold_ms = 1000
    rests_on_timing = True
    help = "Keep the receive loop free: run tools and playback in tasks of their own."
    bad = """
        async for message in session.receive():
            if message.tool_call:
                await run_tools(message.tool_call)
    """
    good = """
        async for message in session.receive():
            if message.tool_call:
                tasks.create_task(run_tools(message.tool_call))
    """

    _reported: Event | None = None

    @on(p.ReadLate, p.ReadingStopped)
    def _waited(self, part: p.ReadLate | p.ReadingStopped) -> None:
        step, waited = self.step, part.waited_ms
        if waited is None or waited < self.threshold_ms:
            return
        if isinstance(part, p.ReadingStopped) and stopped_reading_at(step, part):
            return
        if (since := elapsed(self._reported, step.event)) is not None and since < waited:
            return  # the same stall
        self._reported = step.event
        running = [call for call in self._recent_calls() if self._was_running(call, waited)]
        message = f"A frame sat unread for {duration(waited)}"
        if isinstance(part, p.ReadingStopped):
            message += " and was never read"
        if running:
            names = ", ".join(call.label for call in running[:3])
            message += f" while {names} {'was' if len(running) == 1 else 'were'} running"
        self.report(step.event, message + ".", *(call.issued for call in running[:3]))

    def _recent_calls(self) -> list[Call]:
        calls = self.step.after.calls
        return [calls[number] for number in range(max(1, len(calls) - 31), len(calls) + 1)]

    def _was_running(self, call: Call, waited: float) -> bool:
        event = self.step.event
        if event.read is not None and call.issued.seq > event.read:
            return False  # the app had not seen it yet
        answered_ago = elapsed(call.response, event)
        return call.is_open or (answered_ago is not None and answered_ago < waited)
