"""Rules about when the model's work begins and ends."""

from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.state import Connection, Server
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, Step, at, on
from tracekit.text import duration


def _result_since(step: Step, connection: Connection, moment: Event | None) -> bool:
    """Whether a result waits to be spoken that was sent after `moment`."""
    responses = (step.after.calls[number].response for number in connection.calls.unspoken)
    return any(sent and (moment is None or sent.seq > moment.seq) for sent in responses)


class PendingCallAtIdle(Rule):
    """An explicit IDLE arrives while a call of this connection is open.

    The model has finished without the result, so what it told the caller cannot reflect it. It is
    a warning when that IDLE ends an interrupted turn. A bare `turnComplete` is never IDLE here.
    """

    name = "pending-call-at-idle"
    severity = Severity.ERROR
    needs = (Need.CLIENT,)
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

    def __init__(self, step: Step) -> None:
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
                )


class NewTurnWhileBusy(Rule):
    """The client commits a turn with `clientContent` while the last status is IN_PROGRESS.

    That interrupts the model and throws away the work that it was doing.
    """

    name = "new-turn-while-busy"
    severity = Severity.WARNING
    needs = (Need.CLIENT,)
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
    something that will not come, and the caller cannot get through.
    """

    name = "stuck-busy"
    severity = Severity.WARNING
    needs = (Need.BUSY, Need.TIMES, Need.CLIENT)
    threshold_ms = 5000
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

    def __init__(self, step: Step) -> None:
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

    def _settle(self, generation: int) -> None:
        event = self._settled[generation] = self.step.event
        self.step.later(event, self.threshold_ms, partial(self._judge, generation, event))

    def _judge(self, generation: int, settled: Event) -> None:
        now, since = self.step.connection(settled), self._busy_since.get(generation)
        if self._settled.get(now.generation) is not settled or not (since and now.app.busy):
            return
        idle_since = now.turn.ended if now.turn.status is p.Status.IDLE else None
        owed = _result_since(self.step, now, idle_since)
        waiting = now.calls.open or owed or now.playback.reported_ms
        user_has_floor = now.turn.user_spoke or now.turn.interrupted or now.mic.in_activity
        if now.server is Server.IDLE and self.step.goes_on(now) and not (waiting or user_has_floor):
            del self._settled[generation]
            what = (
                "The answer finished playing" if settled.dir == "app" else "The interaction ended"
            )
            message = (
                f"{what} {at(settled)}, "
                f"and {duration(self.threshold_ms)} later the app still reported busy."
            )
            self.report(settled, message, since, since=0)  # any gap may hide an open call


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
        excused = now.calls.open or _result_since(self.step, now, now.turn.progress)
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


class TurnRejected(Rule):
    """A turn ends with a `turnCompleteReason` other than `NEED_MORE_INPUT`.

    The model refused or failed to answer, and the caller hears nothing unless the app steps in.
    """

    name = "turn-rejected"
    severity = Severity.WARNING
    blames = "server"
    gap_proof = True
    help = "Read turn_complete_reason, and tell the caller or try again."
    bad = """
        if content.turn_complete:
            listen()
    """
    good = """
        if content.turn_complete_reason not in (None, "NEED_MORE_INPUT"):
            await apologise_and_retry()
    """

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        if part.reason not in (None, "NEED_MORE_INPUT"):
            event = self.step.event
            self.report(event, f"The server ended the turn {at(event)} with {part.reason}.")


class CompletionBeforeResult(Rule):
    """The app confirms success for a call that has no successful result yet, or a failed one.

    The caller is told that something happened which has not, and may not.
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
        self.report(event, message, call.issued, call.response or call.finished)
