"""Connections that end badly, and why."""

from collections import defaultdict

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.close_causes import reasons
from tracekit.rules.close_causes.circumstances import Circumstances, Sent
from tracekit.rules.engine.rule import Rule, Severity, Step, at, on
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
    handshake fails, or the client closes on a keepalive timeout. A client's own 1011 with no
    reason is how `websockets` leaves after an exception or a cancellation, and does not count.

    The advice follows from the reason, the setup and the client's last frames. `tracekit explain`
    gives the same advice for an error that you paste.
    """

    name = "abnormal-close"
    severity = Severity.ERROR
    blames = "server"
    gap_proof = True
    shows = (Symptom.CLOSE,)
    explains = (Symptom.CALL_LOST,)
    help = (
        "Catch the close, and connect again with the newest resumption handle. If it keeps "
        "happening, give its code and reason to `tracekit explain` for the known causes."
    )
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

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._sent: dict[int, Sent] = {}
        self._ages_ms: dict[int | None, list[float]] = defaultdict(list)  # by close code

    @on(*_FRAMES)
    def _frame(self, part: p.Part) -> None:
        sent, event = self._sent_here(), self.step.event
        sent.last = event
        if isinstance(part, p.ClientContent) and part.has_model_turn:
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

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        event, before = self.step.event, self.step.before.connection
        sent = self._sent.pop(event.conn, None) or Sent(event)
        if before.closed or not (message := _what_happened(close, event)):
            return None
        seen = Circumstances(event, before, sent, self._ages_ms[close.code][-100:])
        self._ages_ms[close.code].append(seen.age_ms or 0)
        explained = self.step.explaining.get((Symptom.CLOSE, event.conn))
        refused = explained and (explained.refusal or seen.just_before(explained.evidence[-1]))
        if explained and refused and close.by == "server":
            message += f" See {explained.rule} at step {explained.seq}."
            return self.report(event, message, *explained.evidence)
        evidence, fix = _diagnosis(close, seen)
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
        suspects = (sent.last, sent.history, sent.first_audio)
        recent = [one for one in suspects if seen.just_before(one)]
        if not evidence and sent.last and sent.last in recent:
            names = (_FRAMES[type(part)] for part in sent.last.parts if type(part) in _FRAMES)
            evidence = f"The last frame sent, apart from audio, was {next(names)}."
        return self.report(event, f"{message} {evidence}".strip(), *recent, help=fix)

    def _sent_here(self) -> Sent:
        event = self.step.event
        return self._sent.get(event.conn) or self._sent.setdefault(event.conn, Sent(event))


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
    return message + (f": {close.reason[:300].rstrip('.')}." if close.reason else ".")


def _diagnosis(close: p.Close, seen: Circumstances) -> tuple[str, str | None]:
    """The evidence for the likeliest cause, and its fix. No cause is named on a guess."""
    named, coded = reasons.by_reason(close.reason), reasons.BY_CODE.get(close.code or 0)
    if named and (len(named.causes) == 1 or (close.by == "network" and close.code != 1006)):
        cause = named.causes[0]
        return (cause.sign and cause.sign(seen)) or "", cause.fix
    causes = [*(named.causes if named else ()), *(coded.causes if coded else ())]
    for cause in causes:
        if cause.sign and (evidence := cause.sign(seen)):
            return evidence, cause.fix
    if close.code == 1007:
        return "", "The service refused a frame. `tracekit explain 1007` lists the known causes."
    return "", None
