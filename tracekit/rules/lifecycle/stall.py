"""A server that leaves the caller in silence."""

from functools import partial

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, Step, at, on
from tracekit.text import duration


class ServerStall(Rule):
    """No progress for {threshold} after a committed user turn, or while IN_PROGRESS.

    Progress is model audio, text, an output transcript, a tool call or a `turnComplete`. Empty
    frames and resumption handles are not. It stays silent while a call is open or a result is
    waiting to be spoken. The caller hears nothing, and the server may never recover.
    """

    name = "server-stall"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.TIMES, Need.SERVER, Need.SPEECH)
    wants = (Need.CLIENT,)
    threshold_ms = 30_000
    help = "Give each interaction a deadline; past it, tell the caller and start a new session."
    bad = """
        await idle.wait()
    """
    good = """
        try:
            await asyncio.wait_for(idle.wait(), 30)
        except TimeoutError:
            await fall_back()
    """

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._nudged: dict[int, Event] = {}
        self._watching: set[int] = set()

    @on(p.ClientContent, p.RealtimeText, p.ActivityEnd, p.AudioStreamEnd, p.UserSpeechEnd)
    def _user_turn(self, part: p.Part) -> None:
        was, event = self.step.before.connection.turn, self.step.event
        # Asking again is no progress, so the wait still runs from the first time.
        waiting = was.asked or was.status is p.Status.IN_PROGRESS
        if self.step.after.connection.turn.asked is event:
            if not waiting:
                self._nudged[event.conn] = event
            self._watch(event)

    @on(p.TurnEnd, p.ToolResponse, p.Cancellation)
    def _work_goes_on(self, part: p.Part) -> None:
        was, now = self.step.before.connection, self.step.after.connection
        if (was.turn.status, was.calls.open) != (now.turn.status, now.calls.open):
            self._nudged[now.number] = self.step.event
        if now.turn.status is p.Status.IN_PROGRESS:
            self._watch(self.step.event)

    def _watch(self, event: Event) -> None:
        if event.conn not in self._watching and event.t_ms is not None:
            self._watching.add(event.conn)
            self.step.later(event, self.threshold_ms, partial(self._judge, event))

    def _judge(self, start: Event) -> None:
        self._watching.discard(start.conn)
        now = self.step.connection(start)
        working = now.turn.status is p.Status.IN_PROGRESS
        excused = now.calls.open or self.step.after.result_since(now, now.turn.progress)
        if excused or not (self.step.goes_on(now) and (working or now.turn.asked)):
            return
        moments = (start, now.turn.progress, self._nudged.get(start.conn))
        latest = max(filter(None, moments), key=lambda event: event.seq)
        if latest is not start:
            self._watch(latest)
            return
        cause = "while IN_PROGRESS" if working else "after the user's turn"
        message = f"The server made no progress for {duration(self.threshold_ms)} {cause}, from"
        message += f" {at(start).removeprefix('at ')}."
        self.report(start, message, since=0)  # any gap may hide an open call
