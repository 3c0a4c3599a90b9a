"""A client that leaves before the call is over, or does not come back as it should."""

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.leaving import Unfinished, left_mid_task
from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol import player
from tracekit.protocol.event import Event
from tracekit.protocol.places import TaskFailed
from tracekit.rules import frameworks
from tracekit.rules.engine.rule import Rule, Severity, StepView, on
from tracekit.rules.engine.symptoms import Symptom

LOOP = 4  # connections in a row that the client left unused and for no reason
_AT_ONCE_MS = 1500


def _dropped(step: StepView) -> list[Call]:
    """The calls that the client owed an answer to when it left."""
    _, before = step.played.closed or (None, step.after)
    return [call for call in before.open_calls if not step.played.could_leave_before(call)]


def _unfinished(step: StepView) -> Unfinished | None:
    played = step.played
    if played.closed is None or (played.answered is not None and not played.asked_again):
        return None
    raised = any(call.task and call.task.kind == TaskFailed.kind for call in _dropped(step))
    close, before = played.closed
    return None if raised else left_mid_task(before, close, _AT_ONCE_MS)


def _chose_to_leave(step: StepView) -> bool:
    played = step.played
    looped = any(finding.rule == ReconnectLoop.name for finding in step.findings)
    by_itself = played.closed is None or played.closed[0].dir == "client"
    return played.left is not None and by_itself and not (played.crashed or looped)


def _left_on(step: StepView) -> Connection:
    return (step.played.closed[1] if step.played.closed else step.after).connection


def _had_no_answer(step: StepView) -> bool:
    calls = _left_on(step).calls
    return step.played.answered is None and not (calls.speaking and not calls.open)


def _report_leaving(rule: Rule, *related: Event | None) -> None:
    played, labels = rule.step.played, ", ".join(call.label for call in _dropped(rule.step))
    how = f"without answering {labels}" if labels else "before the model had given its answer"
    event = played.closed[0] if played.closed else rule.step.event
    rule.report(event, f"The client hung up {how}.", played.setup, *related)


class LeftAtTurnComplete(Rule):
    """In a test, the client hangs up at a `turnComplete`, with the model's answer still to come."""

    name = "left-at-turn-complete"
    severity = Severity.ERROR
    shows = (Symptom.READY_EARLY,)
    explains = (Symptom.NO_ANSWER, Symptom.READY_EARLY)
    help = (
        "It left at a turnComplete, which ends a sentence and not the task: "
        "keep receiving, and call session.receive() again when it ends."
    )
    bad = """
        async for message in session.receive():
            await handle(message)
    """
    good = """
        while True:
            async for message in session.receive():
                await handle(message)
    """

    @on(player.ScriptEnd)
    def _ends(self, part: player.ScriptEnd) -> None:
        if _chose_to_leave(self.step) and (unfinished := _unfinished(self.step)):
            _report_leaving(self, unfinished.ended)


class HungUp(Rule):
    """In a test, the client hangs up with a call unanswered, or before the model has answered.

    A client that has had a whole answer may leave.
    """

    name = "hung-up"
    severity = Severity.ERROR
    shows = (Symptom.NO_ANSWER,)
    explains = (Symptom.CALL_LOST,)
    help = "Stay until the model has answered, and answer every call, with an error if it raises."
    bad = """
        await session.send_realtime_input(text=question)
        await asyncio.sleep(1)
    """
    good = """
        await session.send_realtime_input(text=question)
        await receive_until_idle(session)
    """

    @on(player.ScriptEnd)
    def _ends(self, part: player.ScriptEnd) -> None:
        step = self.step
        if _chose_to_leave(step) and not _unfinished(step):
            told_to_go = _left_on(step).go_away is not None
            if not told_to_go and (_dropped(step) or _had_no_answer(step)):
                _report_leaving(self)


class NoReconnect(Rule):
    """In a test, the client does not come back after `goAway` or a cut."""

    name = "no-reconnect"
    severity = Severity.ERROR
    explains = (Symptom.CALL_LOST,)
    help = "Catch the error, and connect again with the last session_resumption handle."
    bad = """
        async with connect(handle) as session:
            await talk(session)
    """
    good = """
        while on_the_line:
            with suppress(APIError, ConnectionClosed):
                async with connect(handle) as session:
                    await talk(session)
    """

    _waited: Event | None = None

    @on(player.Timeout)
    def _timeout(self, part: player.Timeout) -> None:
        if part.awaited == "reconnect":
            self._waited = self.step.event

    @on(player.ScriptEnd)
    def _ends(self, part: player.ScriptEnd) -> None:
        step, played = self.step, self.step.played
        if self._waited and not played.crashed:
            event = self._waited
            message = "The client did not reconnect after its connection was cut." + played.ending
        elif played.left and _chose_to_leave(step) and _left_on(step).go_away:
            if not (_dropped(step) or _had_no_answer(step)):
                return
            event, message = played.left, "The client hung up after goAway, and did not reconnect."
        else:
            return
        self.report(event, message, played.setup, played.closed and played.closed[0])


class ReconnectLoop(Rule):
    """In a test, the client keeps leaving each new connection and connecting again."""

    name = "reconnect-loop"
    severity = Severity.ERROR
    help = "Forget a goAway when its connection has ended."
    bad = """
        async with connect(handle) as session:
            await talk(session, until=leave_by)
    """
    good = """
        async with connect(handle) as session:
            leave_by = None
            await talk(session)
    """

    _in_a_row = 0

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        played, was = self.step.played, self.step.before.connection
        if played.running and not was.closed:
            needless = close.by == "client" and not was.go_away and was.turn.ended is None
            self._in_a_row = self._in_a_row + 1 if needless else 0
            if self._in_a_row == LOOP:
                message = "The client keeps leaving each new connection and connecting again."
                self.report(self.step.event, message, played.setup)


class NoHandle(Rule):
    """In a test, the client asks for resumption, and reconnects without a handle that it was sent.

    The model forgets the conversation. It stays silent if the client changed model, signalled a
    `fallback`, or had its handle refused.
    """

    name = "no-handle"
    severity = Severity.ERROR
    shows = explains = (Symptom.CONTEXT_LOST,)
    help = (
        "Keep the last handle of an update that is resumable, and pass it when you reconnect. "
        "An update with resumable false does not replace it."
    )
    bad = """
        config = {"session_resumption": {}}
    """
    good = """
        config = {"session_resumption": {"handle": latest_handle}}
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._handles: set[str] = set()

    @on(p.NewHandle)
    def _handle(self, part: p.NewHandle) -> None:
        if self.step.played.running:
            self._handles.add(part.handle)

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        if not self.step.played.running or setup.handle in self._handles:
            return
        for old in self.step.after.connections[-2:-1]:
            forced = old.go_away or (old.closed and old.closed.dir == "server")
            asked = old.setup and old.setup.wants_resumption and old.model == setup.model
            if forced and asked and old.has_handle and not old.app.gave_up:
                message = (
                    "The client asked for resumption, and then reconnected without its handle."
                )
                self.report(self.step.event, message, old.go_away or old.closed)


class SessionStuck(Rule):
    """In a test, the client resumes `gemini-3.8-live` and never fails a call that was lost.

    Until that call has an error response, the model gives only empty turns.
    """

    name = "session-stuck"
    severity = Severity.ERROR
    in_framework = frameworks.LOST_CALL
    help = (
        'After resuming, first answer each lost call with {"error": ...} under its old id. '
        "Then tell the model any result in a new turn."
    )
    bad = """
        async with connect(handle) as session:
            await talk(session)
    """
    good = """
        async with connect(handle) as session:
            for call in lost:
                await respond(call, {"error": "The connection was lost."})
            await talk(session)
    """

    @on(player.Timeout)
    def _timeout(self, part: player.Timeout) -> None:
        step = self.step
        call = step.after.calls.find("id", part.call_id)
        if part.awaited == "error_response" and call:
            message = (
                f"The client resumed and sent no error response for {call.label}, which was lost, "
                "so the model stays stuck and gives only empty turns."
            )
            self.report(step.event, message, call.issued, culprit=step.played.setup)
