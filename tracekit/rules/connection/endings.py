"""A connection, or the whole process, that ends at the caller's expense."""

from math import inf

from tracekit.protocol import parts as p
from tracekit.protocol.endings import LeftUnread, ProcessEnded
from tracekit.protocol.event import Event
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import counted, duration

_SERVICE_RESTART = 1012


class SlowClose(Rule):
    """The client's close takes {threshold} or longer because frames lie unread, and a reconnection
    waits for it.

    `websockets` stops reading once 16 frames wait. An app that leaves `connect` during a burst
    then never sees the server's answer to its close, and waits out a 10 s timeout. Nobody hears
    the caller meanwhile.
    """

    name = "slow-close"
    severity = Severity.WARNING
    needs = (Need.READS,)
    gap_proof = True
    threshold_ms = 2000
    explains = (Symptom.SILENCE,)
    help = (
        'Raise the queue\'s limit: genai.Client(http_options={"async_client_args": '
        '{"max_queue": 10_000}}), or max_queue=10_000 in websockets\' own connect().'
    )
    in_framework = frameworks.QUEUE_LIMIT
    bad = """
        client = genai.Client()
    """
    good = """
        client = genai.Client(http_options={"async_client_args": {"max_queue": 10_000}})
    """

    _slow: tuple[Event, LeftUnread] | None = None

    @on(LeftUnread)
    def _left(self, part: LeftUnread) -> None:
        held_up = (part.close_ms or 0) >= self.threshold_ms
        if held_up and not self.step.replaced(self.step.after.connection):
            self._slow = self.step.event, part

    @on(p.Setup)
    def _reconnected(self, setup: p.Setup) -> None:
        if self._slow:
            (left, part), self._slow = self._slow, None
            unread = counted(part.frames, "frame") if part.frames else "frames"
            message = (
                f"The client left with {unread} unread, so its close took "
                f"{duration(part.close_ms)}, and the next connection waited for that."
            )
            self.report(left, message, self.step.event)


class CallCutOff(Rule):
    """The recording process ended, by a signal or a crash, while the call was in progress.

    The caller is cut off with no goodbye. A deploy that does not wait for calls does this, and so
    does running out of memory.
    """

    name = "call-cut-off"
    severity = Severity.WARNING
    gap_proof = True
    shows = (Symptom.CUT_OFF,)
    explains = (Symptom.SILENCE, Symptom.NO_ANSWER)
    help = (
        "On SIGTERM, take no new calls and let those in progress end. If nobody stopped the "
        "process, look for a crash or an out-of-memory kill in its host's log."
    )
    bad = """
        await stop.wait()  # set on SIGTERM
    """
    good = """
        await stop.wait()
        await asyncio.gather(*calls_in_progress)
    """

    _said = False

    @on(ProcessEnded)
    def _ended(self, part: ProcessEnded) -> None:
        how = "crashed" if part.by == "crash" else "was ended by SIGTERM"
        self._cut_off(f"The process {how} while the call was in progress.")

    @on(p.CallerClose)
    def _line_closed(self, close: p.CallerClose) -> None:
        """A server that is told to stop closes its sockets, with a code that says so."""
        if close.by == "app" and close.code == _SERVICE_RESTART:
            message = "The server was stopped, and closed the caller's socket in mid-call."
            self._cut_off(message, at_ms=close.when(self.step.event))

    @on(p.NoFooter)
    def _no_footer(self, part: p.NoFooter) -> None:
        if self.step.event.body.get("writer_gone") is True:
            message = "The trace stops in mid-call, and the process that was writing it is gone."
            self._cut_off(message, inferred=True)

    def _cut_off(self, message: str, at_ms: float = inf, inferred: bool = False) -> None:
        """`at_ms`: when it happened, if that was before this event."""
        in_progress = any(
            (one.closed.t_ms or 0) >= at_ms if one.closed else self.step.goes_on(one)
            for one in self.step.after.connections
        )
        if in_progress and not self._said:
            self._said = True
            self.report(self.step.event, message, inferred=inferred)
