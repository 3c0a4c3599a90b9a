"""An app that does not read what the server sends."""

from collections import deque

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import LoopBlocked
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, Step, at, on
from tracekit.rules.lifecycle.reset import stopped_reading_at
from tracekit.text import duration

_OUTER_LOOP = "Put `async for message in session.receive()` inside `while True`."
_RESTART = "Keep the receiving task alive for as long as the connection is open."
_UNBLOCK = (
    "Use the async form of that call, or await asyncio.to_thread(...): "
    "while it blocks, no call on this event loop can hear or speak."
)
_RECEIVER: dict[str | None, str] = {
    "waiting": " The receiving task was waiting for something else.",
    "returned": " The receiving task had ended.",
    "failed": " The receiving task had ended with an exception.",
    "cancelled": " The receiving task had been cancelled.",
}


class ReceiverStalled(Rule):
    """A frame sat unread, or the event loop was blocked, for {threshold} or longer.

    While the receive loop waits for a tool or a speaker it cannot see `interrupted`, a
    cancellation or the next call, so the agent talks over the caller. A blocked loop stops every
    call on it: the call whose code blocked it gets the warning, and its neighbours get `info`.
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

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._reported: dict[int, Event] = {}  # by connection
        self._blocks: deque[tuple[Event, LoopBlocked]] = deque(maxlen=32)

    @on(LoopBlocked)
    def _blocked(self, part: LoopBlocked) -> None:
        event = self.step.event
        self._blocks.append((event, part))
        # A library that loads slowly is a finding only if a frame had to wait for it.
        in_app = any(place.checksum for place in event.at)
        if in_app and (part.blocked_ms or 0) >= self.threshold_ms:
            self._report_block(event, part, "")

    @on(p.ReadLate, p.ReadingStopped)
    def _waited(self, part: p.ReadLate | p.ReadingStopped) -> None:
        step, waited = self.step, part.waited_ms
        if waited is None or waited < self.threshold_ms:
            return
        if isinstance(part, p.ReadingStopped) and stopped_reading_at(step, part):
            return
        blocks = [one for one in self._blocks if self._within(one[0], waited)]
        blocked_ms = sum(block.blocked_ms or 0 for _, block in blocks)
        by_blocks = blocked_ms >= waited / 2
        reported = self._reported.get(step.event.conn)
        if self._within(reported, waited) and (
            by_blocks or all(reported is not one for one, _ in blocks)
        ):
            return  # the same stall
        message = f"A frame sat unread for {duration(waited)}"
        if by_blocks:
            self._report_block(*max(blocks, key=lambda one: one[1].blocked_ms or 0), f"{message}. ")
        else:
            self._report_wait(part, message, waited)

    def _report_wait(
        self, part: p.ReadLate | p.ReadingStopped, message: str, waited: float
    ) -> None:
        self._reported[self.step.event.conn] = self.step.event
        stopped, running = isinstance(part, p.ReadingStopped), self._running(waited)
        message += " and was never read" * stopped + f"{_while(running)}."
        help = _RESTART if part.receiver in ("returned", "failed", "cancelled") else None
        seen = self.step.seen
        turn_end = (
            seen.turn.completed if seen and seen.turn.progress is seen.turn.completed else None
        )
        if stopped and turn_end and part.receiver in (None, "waiting", "returned"):
            message += f" Reading stopped at the turnComplete {at(turn_end)}, where receive() ends."
            help = _OUTER_LOOP
        message += _RECEIVER.get(part.receiver, "")
        self.report(self.step.event, message, *(call.issued for call in running), help=help)

    def _report_block(self, block: Event, part: LoopBlocked, effect: str) -> None:
        event, took = self.step.event, duration(part.blocked_ms)
        self._reported[event.conn] = event
        if part.by == "neighbour":
            message = (
                f"{effect}A neighbour on the same event loop, trace {part.neighbour}, blocked it "
                f"for {took}. This call's own code is not at fault."
            )
            help = f"Fix the blocking line in the other call: tracekit check {part.neighbour}"
            self.report(event, message, culprit=block, severity=Severity.INFO, help=help)
            return
        running = self._running(part.blocked_ms or 0) if part.by == "self" else []
        who = "This call's code" if part.by == "self" else "Code outside any recorded call"
        self.report(
            event,
            f"{effect}{who} blocked the event loop for {took}{_while(running)}.",
            *(call.issued for call in running),
            culprit=block,
            help=_UNBLOCK,
            in_framework=frameworks.BLOCKING_CODE,
        )

    def _within(self, earlier: Event | None, ms: float) -> bool:
        since = elapsed(earlier, self.step.event)
        return since is not None and since < ms

    def _running(self, waited: float) -> list[Call]:
        return [call for call in self._recent_calls() if self._was_running(call, waited)][:3]

    def _recent_calls(self) -> list[Call]:
        calls = self.step.after.calls
        return [calls[number] for number in range(max(1, len(calls) - 31), len(calls) + 1)]

    def _was_running(self, call: Call, waited: float) -> bool:
        event = self.step.event
        if event.read is not None and call.issued.seq > event.read:
            return False  # the app had not seen it yet
        answered_ago = elapsed(call.response, event)
        return call.is_open or (answered_ago is not None and answered_ago < waited)


def _while(running: list[Call]) -> str:
    names = ", ".join(call.label for call in running)
    return f" while {names} {'was' if len(running) == 1 else 'were'} running" if running else ""
