"""A client that does not start, dies, hangs or runs away."""

from tracekit.protocol import parts as p
from tracekit.protocol import player
from tracekit.protocol.endings import ProcessEnded
from tracekit.protocol.event import Event
from tracekit.protocol.places import AppException
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration

_AFTERMATH = (
    *(Symptom.NO_ANSWER, Symptom.TOOL_RAISED, Symptom.CALL_LOST, Symptom.CALL_DROPPED),
    *(Symptom.READY_EARLY, Symptom.SILENCE, Symptom.CLOSE, Symptom.DUPLICATE_ACTION),
)


class NoSetup(Rule):
    """In a test, the client never connects and sends a setup."""

    name = "no-setup"
    severity = Severity.ERROR
    gap_proof = rests_on_timing = True
    help = "Check that the command starts a Live session. If it starts slowly, raise --timeout."
    bad = """
        client = genai.Client()  # and nothing connects
    """
    good = """
        async with client.aio.live.connect(model=MODEL, config=config) as session:
            await talk(session)
    """

    _waited: Event | None = None

    @on(player.Timeout)
    def _timeout(self, part: player.Timeout) -> None:
        if part.awaited == "setup":
            self._waited = self.step.event

    @on(player.ScriptEnd)
    def _ends(self, part: player.ScriptEnd) -> None:
        played = self.step.played
        if self._waited:
            message = f"The client never connected and sent a setup.{played.ending}"
            self.report(self._waited, message, culprit=played.exit)


class Crash(Rule):
    """In a test, the client exits with an error, and not because the server closed."""

    name = "crash"
    severity = Severity.ERROR
    gap_proof = True
    explains = (*_AFTERMATH, Symptom.CUT_OFF)
    help = "One odd frame or failed tool should not end the call: handle it, and keep receiving."
    bad = """
        for call_id in cancellation.ids:
            tasks.pop(call_id).cancel()  # KeyError if it has been answered
    """
    good = """
        for call_id in cancellation.ids:
            if task := tasks.pop(call_id, None):
                task.cancel()
    """

    _raised: Event | None = None

    @on(AppException, ProcessEnded)
    def _uncaught(self, part: AppException | ProcessEnded) -> None:
        if self.step.event.at:
            self._raised = self.step.event

    @on(player.Exit)
    def _exits(self, part: player.Exit) -> None:
        played, event = self.step.played, self.step.event
        if played.crashed and played.setup:
            culprit = event if event.at else self._raised
            self.report(event, f"The client {part.how}.", played.setup, culprit=culprit)


class Hang(Rule):
    """In a test, the client takes nothing from its socket for as long as the timeout."""

    name = "hang"
    severity = Severity.ERROR
    gap_proof = rests_on_timing = True
    explains = _AFTERMATH
    help = "Keep the receive loop and the event loop free: run slow work in a task or a thread."
    bad = """
        async for message in session.receive():
            input("> ")
    """
    good = """
        async for message in session.receive():
            inbox.put_nowait(message)
    """

    @on(player.Timeout)
    def _timeout(self, part: player.Timeout) -> None:
        if part.awaited == "reading":
            took = duration(part.waited_ms)
            message = f"The client hangs: it took nothing from its socket for {took}."
            self.report(self.step.event, message, self.step.played.setup)


class Flood(Rule):
    """In a test, the client sends frames or opens connections without end, and is stopped."""

    name = "flood"
    severity = Severity.ERROR
    gap_proof = True
    explains = _AFTERMATH
    help = "Something is sent again in a loop. Take each item off its queue once it has been sent."
    bad = """
        while lost:
            await respond(lost[0], {"error": "The connection was lost."})
    """
    good = """
        while lost:
            await respond(lost.pop(0), {"error": "The connection was lost."})
    """

    _latest: Event | None = None

    @on(p.ToolResponse, p.ClientContent, p.RealtimeText, p.Setup)
    def _sent(self, part: p.Part) -> None:
        self._latest = self.step.event

    @on(player.Flood)
    def _flood(self, part: player.Flood) -> None:
        did = "opened" if part.of == "connections" else "sent"
        message = f"The client {did} {part.count:,} {part.of}, with no end in sight."
        self.report(self.step.event, message, self.step.played.setup, culprit=self._latest)


class RefusedFrame(Rule):
    """In a test, the server refuses a frame, for a reason that no other rule describes."""

    name = "refused-frame"
    severity = Severity.ERROR
    gap_proof = True
    explains = (Symptom.CLOSE,)
    help = "The service closes the connection over this too. Leave out what the reason names."
    bad = """
        await socket.send(pcm)
    """
    good = """
        await socket.send(json.dumps({"realtimeInput": {"audio": blob}}))
    """

    _refused: Event | None = None

    @on(player.Refused)
    def _refuses(self, part: player.Refused) -> None:
        self._refused = self.step.event

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        refused, self._refused = self._refused, None
        if refused and not any(finding.refusal for finding in self.step.findings):
            message = f"The server refused a frame with {close.code}. {close.reason}"
            self.report(self.step.event, message, refused, culprit=self.step.played.setup)
