"""An app that does not read what the server sends."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import LoopBlocked
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.lifecycle.reset import stopped_reading_at
from tracekit.text import duration

_ROUNDING_MS = 50
_OUTER_LOOP = "receive() needs an outer loop: put its `async for` inside `while True`."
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


class _Block(NamedTuple):
    event: Event
    part: LoopBlocked
    ms: float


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

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._reported: dict[int, Event] = {}  # by connection
        self._blocks: deque[_Block] = deque(maxlen=32)
        self._turn_ends_at: deque[Event] = deque(maxlen=32)
        self._ongoing: dict[int, Finding | None] = {}  # by connection

    @on(LoopBlocked)
    def _blocked(self, part: LoopBlocked) -> None:
        event = self.step.event
        block = _Block(event, part, part.blocked_ms or 0)
        if part.ongoing:
            self._ongoing[event.conn] = (
                self._about(block) if block.ms >= self.threshold_ms else None
            )
            return
        self._ongoing.pop(event.conn, None)
        self._blocks.append(block)
        # A library that loads slowly is a finding only if a frame had to wait for it.
        if block.ms >= self.threshold_ms and any(place.checksum for place in event.at):
            self._reported[event.conn] = event
            self.emit(self._about(block))

    def provisional(self) -> Iterable[Finding | None]:
        return self._ongoing.values()

    @on(p.ReadLate, p.ReadingStopped)
    def _waited(self, part: p.ReadLate | p.ReadingStopped) -> None:
        event, waited = self.step.event, part.waited_ms
        if waited is None or waited < self.threshold_ms:
            return
        if isinstance(part, p.ReadingStopped) and stopped_reading_at(self.step, part):
            return
        blocks = [
            one
            for one in self._blocks
            if one.event.conn == event.conn and self._within(one.event, waited)
        ]
        by_blocks = sum(block.ms for block in blocks) >= waited / 2
        last = self._reported.get(event.conn)
        if last and self._within(last, waited) and (by_blocks or last.kind != LoopBlocked.kind):
            return  # the same stall
        self._reported[event.conn] = event
        message = f"A frame sat unread for {duration(waited)}"
        if by_blocks:
            self.emit(self._about(max(blocks, key=lambda block: block.ms), f"{message}. "))
        elif isinstance(part, p.ReadingStopped):
            self._never_read(f"{message} and was never read", waited, part.receiver)
        else:
            running = self._running(waited)
            message += f"{_while(running)}.{_RECEIVER.get(part.receiver, '')}"
            self.report(event, message, *(call.issued for call in running))

    def _never_read(self, message: str, waited: float, receiver: str | None) -> None:
        event, running = self.step.event, self._running(waited)
        message += f"{_while(running)}.{_RECEIVER.get(receiver, '')}"
        help = None if receiver in (None, "waiting") else _RESTART
        if receiver != "failed" and (turn_end := self._stopped_at_turn_end(waited)):
            message += f" Reading stopped at the turnComplete {at(turn_end)}, where receive() ends."
            help = _OUTER_LOOP
        unread = [call for call in self.step.after.open_calls if not self._was_read(call)][:3]
        calls = (call.issued for call in (*running, *unread))
        self.report(
            event, message, *calls, help=help, explains=(Symptom.NO_ANSWER,) if unread else ()
        )

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        if part.complete:
            self._turn_ends_at.append(self.step.event)

    def _stopped_at_turn_end(self, waited: float) -> Event | None:
        """The turnComplete that the app read last or, going by the times, must have."""
        event, seen = self.step.event, self.step.seen
        if seen and seen.turn.completed and seen.turn.progress is seen.turn.completed:
            return seen.turn.completed
        read = event.seq if event.read is None else event.read
        ends = (one for one in self._turn_ends_at if one.conn == event.conn and one.seq >= read)
        return next((one for one in ends if not self._within(one, waited + _ROUNDING_MS)), None)

    def _about(self, block: _Block, effect: str = "") -> Finding | None:
        event, part = self.step.event, block.part
        took = f"at least {duration(block.ms)}" if part.ongoing else duration(block.ms)
        if part.by == "neighbour":
            message = (
                f"{effect}A neighbour on the same event loop, trace {part.neighbour}, blocked it "
                f"for {took}. This call's own code is not at fault."
            )
            help = f"Fix the blocking line in the other call: tracekit check {part.neighbour}"
            return self.finding(
                event, message, culprit=block.event, severity=Severity.INFO, help=help
            )
        running = self._running(block.ms) if part.by == "self" else []
        who = "This call's code" if part.by == "self" else "Code outside any call's tasks"
        return self.finding(
            event,
            f"{effect}{who} blocked the event loop for {took}{_while(running)}.",
            *(call.issued for call in running),
            culprit=block.event,
            help=_UNBLOCK,
            in_framework=frameworks.BLOCKING_CODE,
        )

    def _within(self, earlier: Event, ms: float) -> bool:
        since = elapsed(earlier, self.step.event)
        return since is not None and since < ms

    def _running(self, waited: float) -> list[Call]:
        """The first few calls that the app was working on during the wait."""
        read = filter(self._was_read, self.step.after.calls.latest())
        return [
            call
            for call in read
            if call.is_open or (call.response and self._within(call.response, waited))
        ][:3]

    def _was_read(self, call: Call) -> bool:
        read = self.step.event.read
        return read is None or call.issued.seq <= read


def _while(running: list[Call]) -> str:
    names = ", ".join(call.label for call in running)
    return f" while {names} {'was' if len(running) == 1 else 'were'} running" if running else ""
