"""Connections that end badly, and why."""

from collections import defaultdict
from dataclasses import replace

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.setup_fields import HANDLE, Fields, fields_of
from tracekit.rules.close_causes import advice
from tracekit.rules.close_causes.circumstances import Circumstances, Sent
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom

_MEANINGS = {1007: "bad request", 1008: "policy or unknown session", 1011: "fault or deadline"}
_FRAMES: dict[type[p.Part], str] = {
    p.Setup: "the setup",
    p.ContextUpdate: "a contextUpdate",
    p.ClientContent: "a clientContent",
    p.RealtimeText: "realtime text",
    p.ActivityStart: "an activityStart",
    p.ActivityEnd: "an activityEnd",
    p.AudioStreamEnd: "an audioStreamEnd",
    p.ToolResponse: "a toolResponse",
    p.UnknownKey: "a frame with an unknown key",
}


class AbnormalClose(Rule):
    """A connection ends badly.

    The server closes with a code other than 1000, 1001 or 1005, the socket drops (1006), the
    handshake fails, an error frame comes, or the client closes on a keepalive timeout. A client's
    own 1011 with no reason is how `websockets` leaves after an exception or a cancellation, and
    does not count.

    The advice follows from the reason, the setup and the client's last frames. `tracekit explain`
    gives the same advice for an error that you paste.
    """

    name = "abnormal-close"
    severity = Severity.ERROR
    blames = "server"
    gap_proof = True
    shows = (Symptom.CLOSE,)
    explains = (Symptom.CALL_LOST,)
    help = advice.UNEXPLAINED
    bad = """
        async with client.aio.live.connect(model=model, config=config) as session:
            await converse(session)  # a drop ends the call
    """
    good = """
        try:
            await converse(session)
        except errors.APIError as error:
            if error.code == 1007:
                raise  # the request is wrong, and would be again
            await reconnect(handle)
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._sent: dict[int, Sent] = {}
        self._ages_ms: dict[int | None, list[float]] = defaultdict(list)  # by close code
        self._accepted: Event | None = None  # the latest setup that got setupComplete
        self._errored: set[int] = set()  # connections whose error frame has been reported
        self._latest: tuple[int, p.Close, Circumstances] | None = None  # with its finding's index

    @on(*_FRAMES)
    def _frame(self, part: p.Part) -> None:
        sent, event = self._sent_here(), self.step.event
        sent.last = event
        if isinstance(part, p.Setup):
            sent.setups = [*sent.setups[:1], event]
            if part.handle:
                self._came_back()
        elif isinstance(part, p.ClientContent) and part.has_model_turn:
            sent.history = event
        elif isinstance(part, p.ActivityStart):
            sent.audio_in_activity = False
        elif isinstance(part, p.ActivityEnd):
            manual = self.step.after.connection.setup
            empty = manual and manual.manual_activity and not sent.audio_in_activity
            sent.empty_activity = event if empty else None

    @on(p.MicAudio)
    def _audio(self, _: p.MicAudio) -> None:
        sent = self._sent_here()
        sent.first_audio = sent.first_audio or self.step.event
        sent.audio_in_activity = True

    @on(Steady)
    def _more_audio(self, frames: Steady) -> None:
        if frames.mic:
            self._sent_here().audio_in_activity = True

    @on(p.SetupComplete)
    def _setup_complete(self, _: p.SetupComplete) -> None:
        if (sent := self._sent.get(self.step.event.conn)) and sent.setups:
            self._accepted = sent.setups[0]

    @on(p.Video)
    def _video(self, _: p.Video) -> None:
        sent = self._sent_here()
        sent.first_video = sent.first_video or self.step.event

    @on(p.ServerError)
    def _error(self, error: p.ServerError) -> None:
        event = self.step.event
        if event.conn not in self._errored:
            self._errored.add(event.conn)
            named = " ".join(str(one) for one in (error.code, error.status) if one)
            reason = ": ".join(filter(None, (named, error.message)))
            message = f"The server sent an error {at(event)}{_quoted(reason)}"
            self._explain(message, p.Close("server", None, reason), self._sent_here())

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        event = self.step.event
        sent = self._sent.pop(event.conn, None) or Sent(event)
        reported = self.step.before.connection.closed or event.conn in self._errored
        self._errored.discard(event.conn)
        if not reported and (message := _what_happened(close, event)):
            self._explain(message, close, sent)

    def _explain(self, message: str, close: p.Close, sent: Sent) -> None:
        event, before = self.step.event, self.step.before.connection
        ages_ms = self._ages_ms[close.code]
        accepted, asked = self._accepted, sent.setups[:1]
        known_good = bool(accepted and asked and _settings(accepted) == _settings(asked[0]))
        seen = Circumstances(event, close.reason, before, sent, ages_ms[-100:], known_good)
        ages_ms.append(seen.age_ms or 0)
        explained = self.step.explaining.get((Symptom.CLOSE, event.conn))
        refused = explained and (explained.refusal or seen.just_before(explained.evidence[-1]))
        if explained and refused and close.by == "server":
            message += f" See {explained.rule} at step {explained.seq}."
            return self.report(event, message, *explained.evidence, help=explained.help)
        evidence, fix = advice.for_close(close, seen)
        self._latest = len(self.step.findings), close, seen
        if close.by == "network":  # so a reply that was awaited may have had no way to come
            wait = self.step.waits.of(before, self.step.before)
            return self.report(
                event,
                f"{message} {evidence}".strip(),
                wait and wait.start,
                help=fix,
                explains=(Symptom.CALL_LOST, Symptom.SILENCE),
            )
        # The service seldom says which frame it refused, and it is most often the last one.
        suspects = (sent.last, sent.history, sent.first_audio, sent.first_video)
        recent = [one for one in suspects if seen.just_before(one)]
        if not evidence and sent.last and sent.last in recent:
            names = (_FRAMES[type(part)] for part in sent.last.parts if type(part) in _FRAMES)
            evidence = f"The last frame sent, apart from audio, was {next(names)}."
        return self.report(event, f"{message} {evidence}".strip(), *recent, help=fix)

    def _came_back(self) -> None:
        """The client resumes after the last close, so that finding need not tell it to."""
        if self._latest:
            (index, close, seen), self._latest = self._latest, None
            _, fix = advice.for_close(close, replace(seen, resumed=True))
            self.step.findings[index : index + 1] = (
                replace(one, help=fix) if one.seq == seen.closed.seq else one
                for one in self.step.findings[index : index + 1]
            )

    def _sent_here(self) -> Sent:
        event = self.step.event
        return self._sent.get(event.conn) or self._sent.setdefault(event.conn, Sent(event))


def _settings(setup: Event) -> Fields:
    return {path: value for path, value in fields_of(setup.body).items() if path != HANDLE}


def _what_happened(close: p.Close, event: Event) -> str | None:
    if close.handshake_failed:
        message = f"The connection could not be opened {at(event)}"
    elif close.by == "network" and close.code == 1006:
        message = f"The socket dropped {at(event)} with no close frame (1006)"
    elif close.by == "network":
        message = f"The client closed the connection {at(event)}"
    elif close.by == "server" and close.code not in (None, 1000, 1001, 1005):
        meaning = f" ({_MEANINGS[close.code]})" if close.code in _MEANINGS else ""
        message = f"The server closed the connection {at(event)} with {close.code}{meaning}"
    else:
        return None
    return message + _quoted(close.reason)


def _quoted(reason: str) -> str:
    return f": {reason[:300].rstrip('.')}." if reason else "."
