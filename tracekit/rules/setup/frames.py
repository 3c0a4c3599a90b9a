"""Client frames that the server cannot make sense of."""

from collections.abc import Iterator

from tracekit.lifecycle import actions
from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom

_AFTER_SETUP = (
    *(p.ClientContent, p.RealtimeText, p.ToolResponse, p.ContextUpdate, p.UnknownKey),
    *(p.MicAudio, p.Video, p.ActivityStart, p.ActivityEnd, p.AudioStreamEnd),
)
_START_WITH_SETUP = (
    "Start every connection with setup, and wait for setupComplete. "
    "To resume, put the handle in setup.sessionResumption."
)
_USE_TOOL_RESPONSE = (
    'Results go in toolResponse: {"toolResponse": {"functionResponses": [{"id", "name", '
    '"response"}]}}, or session.send_tool_response().'
)


class MalformedFrame(Rule):
    """A client frame cannot mean what was intended.

    A connection's first frame is not `setup`; a result's `response` is not an object; the result of
    an open call is sent outside `toolResponse`; or a frame has an unknown top-level key, and the
    server closes with 1007 within {threshold}. A key that is merely unknown is no fault.
    """

    name = "malformed-frame"
    severity = Severity.ERROR
    needs = (Need.CLIENT,)
    threshold_ms = 3000
    refusable = True
    explains = (Symptom.CLOSE, Symptom.NO_ANSWER, Symptom.SILENCE)
    help = "Send only the messages of the Live API's reference, or let the SDK build them."
    bad = """
        {"id": call.id, "name": call.name, "response": "done"}
    """
    good = """
        {"id": call.id, "name": call.name, "response": {"output": "done"}}
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._seen = 0  # the latest generation that has sent a frame
        self._first: dict[int, Event] = {}  # by connection: a first frame that was not setup
        self._unknown: dict[int, Event] = {}

    @on(*_AFTER_SETUP, steady=False)
    def _frame(self, part: p.Part) -> None:
        now = self.step.after.connection
        if now.generation <= self._seen:
            return
        self._seen = now.generation
        if not (now.setup or now.ready or now.closed or now.turn.progress):
            self._first[now.number] = self.step.event
            if now.opened and not self.step.last_gap:
                self.emit(self._no_setup(self._first.pop(now.number)))

    @on(
        *(p.SetupComplete, p.NewHandle, p.GoAway, p.Usage, p.VoiceActivity, p.InputTranscript),
        *(p.GenerationComplete, p.Interrupted),
    )
    def _server_carries_on(self, part: p.Part) -> None:
        self._first.pop(self.step.event.conn, None)

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        first = self._first.pop(self.step.event.conn, None)
        if first and self._unanswered(self.step.before.connection):
            self.emit(self._no_setup(first))

    @on(p.ToolResponse)
    def _response(self, part: p.ToolResponse) -> None:
        if part.malformed:
            self.report(
                self.step.event,
                f"The result of {part.label} is a bare value, and a response must be an object.",
                help='Wrap the value: response={"output": value}.',
                refusal=1007,
                call=actions.answered_by(self.step.before, part),
            )

    @on(p.ClientContent)
    def _content(self, part: p.ClientContent) -> None:
        # The history that a client gives a new session rightly holds the results of old calls.
        for call in self.step.before.open_calls if part.results else ():
            if call.id in part.results or call.name in part.results:
                message = (
                    f"The result of {call.label} was sent in clientContent, where it answers "
                    "nothing. Results go in toolResponse."
                )
                self.report(
                    self.step.event, message, call.issued, help=_USE_TOOL_RESPONSE, call=call
                )

    @on(p.UnknownKey)
    def _unknown_key(self, part: p.UnknownKey) -> None:
        event = self.step.event
        if part.has_result:
            message = f"A result was sent {at(event)} outside toolResponse, where results go."
            issued = (call.issued for call in self.step.before.open_calls[:3])
            self.report(event, message, *issued, help=_USE_TOOL_RESPONSE, refusal=1007)
        elif self.step.after.connection.setup:
            self._unknown[event.conn] = event

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        was, event = self.step.before.connection, self.step.event
        refused = close.by == "server" and close.code in (1007, 1008)
        first, unknown = self._first.pop(event.conn, None), self._unknown.pop(event.conn, None)
        ignored = (elapsed(first, event) or 0) >= self.threshold_ms
        # With no setup anywhere, the log may be an excerpt, or of a kind that has no setups.
        whole = first and first.kind != p.ToolResponse.kind and Need.SPEECH in self.step.has
        if (
            first
            and self._unanswered(was)
            and (self._logs_setups() or (whole and (refused or ignored)))
        ):
            self.emit(self._no_setup(first))
        elif unknown and refused and close.code == 1007 and self._is_suspect(unknown, was):
            message = (
                f"The frame sent {at(unknown)} has a top-level key that is not in the protocol, "
                "and the server then closed with 1007."
            )
            self.report(unknown, message, event)

    def provisional(self) -> Iterator[Finding | None]:
        for first in self._first.values():
            if self._unanswered(self.step.connection(first)) and self._logs_setups():
                yield self._no_setup(first)

    def _is_suspect(self, unknown: Event, was: Connection) -> bool:
        explained = (Symptom.CLOSE, unknown.conn) in self.step.explaining
        since = elapsed(unknown, self.step.event)
        if since is None:
            return not (explained or (was.turn.progress and was.turn.progress.seq > unknown.seq))
        return not explained and since <= self.threshold_ms

    def _unanswered(self, connection: Connection) -> bool:
        """If the server carried on, the log has only left the setup out."""
        return connection.turn.progress is None

    def _logs_setups(self) -> bool:
        return Need.SETUP in self.step.has

    def _no_setup(self, first: Event) -> Finding | None:
        message = (
            f"A connection starts with setup, and this one's first frame, {at(first)}, is not."
        )
        explains = (*self.explains, Symptom.UNHEARD)
        return self.finding(
            first, message, since=0, help=_START_WITH_SETUP, refusal=1007, explains=explains
        )
