"""An app whose idea of "busy" is not the model's."""

from functools import partial

from tracekit.lifecycle.state import Server
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class NewTurnWhileBusy(Rule):
    """The client commits a turn with `clientContent` while the last status is IN_PROGRESS.

    That interrupts the model and throws away the work that it was doing.
    """

    name = "new-turn-while-busy"
    severity = Severity.WARNING
    needs = (Need.CLIENT,)
    shows = (Symptom.EARLY_TURN,)
    help = "Hold the next turn until interaction_status is IDLE, unless you mean to interrupt."
    bad = """
        if content.turn_complete:
            await session.send_client_content(turns=next_question)
    """
    good = """
        if content.interaction_status == "IDLE":
            await session.send_client_content(turns=next_question)
    """

    @on(p.ClientContent)
    def _turn(self, part: p.ClientContent) -> None:
        connection, event = self.step.before.connection, self.step.event
        busy = connection.turn.status is p.Status.IN_PROGRESS
        if part.complete and busy and not connection.seeding:
            message = f"The client sent a new turn {at(event)} while the model was IN_PROGRESS."
            self.report(event, message, connection.turn.ended)


class StuckBusy(Rule):
    """The app still reports `busy` {threshold} after the interaction ended.

    No call is open and the user has not started another turn, so the app is waiting for
    something that will not come, and the caller cannot get through. The wait also starts after a
    turn that the client itself interrupted, and at a reconnection with no work left to finish.
    """

    name = "stuck-busy"
    severity = Severity.WARNING
    needs = (Need.BUSY, Need.TIMES, Need.CLIENT)
    threshold_ms = 5000
    shows = (Symptom.STUCK_BUSY,)
    help = (
        "Clear busy on IDLE and on its old name REQUIRES_ACTION; "
        "on models that send no status, on turn_complete."
    )
    bad = """
        if content.interaction_status == "IDLE":  # only extended thinking sends it
            busy = False
    """
    good = """
        status = content.interaction_status
        if status in ("IDLE", "REQUIRES_ACTION") or (content.turn_complete and not thinking):
            busy = False
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._busy_since: dict[int, Event] = {}
        self._settled: dict[int, Event] = {}

    @on(p.AppState)
    def _app_reports(self, report: p.AppState) -> None:
        was, event = self.step.before.connection, self.step.event
        if report.busy and not was.app.busy:
            self._busy_since[was.generation] = event
            settled = self._settled.get(was.generation)
            knew = settled and (event.read is None or event.read >= settled.seq)
            if knew and was.app.busy is False:
                del self._settled[was.generation]  # busy with something new
        self._playback_moved(report)

    @on(p.PlaybackFlushed, p.PlaybackDrained)
    def _playback_moved(self, part: p.Part) -> None:
        """An app may rightly stay busy while it plays the answer, so the wait starts after it."""
        was, now = self.step.before.connection, self.step.after.connection
        stopped = was.playback.reported_ms and not now.playback.reported_ms
        if stopped and now.generation in self._settled:
            self._settle(now.generation)

    @on(p.TurnEnd, p.ToolResponse, p.Cancellation)
    def _may_have_settled(self, part: p.Part) -> None:
        before, after = self.step.before.connection, self.step.after.connection
        was_working = before.server is not Server.IDLE or before.calls.open
        if was_working and after.server is Server.IDLE and not after.calls.open:
            self._settle(after.generation)

    @on(p.SetupComplete)
    def _reconnected(self, part: p.SetupComplete) -> None:
        state = self.step.after
        now = state.connection
        may_be_thinking = now.profile.extended_thinking and now.setup and now.setup.handle
        if now.generation > 1 and now.profile.known and not (may_be_thinking or state.unanswered()):
            self._settle(now.generation)

    def _settle(self, generation: int) -> None:
        event = self._settled[generation] = self.step.event
        self.step.later(event, self.threshold_ms, partial(self._judge, generation, event))

    def _judge(self, generation: int, settled: Event) -> None:
        now, since = self.step.connection(settled), self._busy_since.get(generation)
        if self._settled.get(now.generation) is not settled or not (since and now.app.busy):
            return
        idle_since = now.turn.ended if now.turn.status is p.Status.IDLE else None
        owed = self.step.after.result_since(now, idle_since)
        waiting = (
            now.calls.open
            or (settled.kind == p.SetupComplete.kind and now.app.pending)
            or owed
            or now.playback.reported_ms
        )
        barged_in = now.turn.interrupted and not now.turn.interrupted_by_client
        user_has_floor = now.turn.user_spoke or barged_in or now.mic.in_activity
        if now.server is Server.IDLE and self.step.goes_on(now) and not (waiting or user_has_floor):
            del self._settled[generation]
            what, fix = "The interaction ended", None
            if settled.dir == "app":
                what = "The answer finished playing"
            elif settled.kind == p.SetupComplete.kind:
                what, fix = "The app reconnected", "Clear busy when a connection ends."
            elif now.turn.interrupted:
                what = "The turn that the client interrupted ended"
                fix = "Clear busy on interrupted too: that turn gets no generation_complete."
            message = (
                f"{what} {at(settled)}, "
                f"and {duration(self.threshold_ms)} later the app still reported busy."
            )
            self.report(settled, message, since, since=0, help=fix)  # any gap may hide an open call
