"""Frames that a phone network does not take, and audio that goes to the wrong call."""

from collections import defaultdict

from tracekit.protocol import parts as p
from tracekit.protocol.caller.meaning import Fault
from tracekit.rules.caller.base import CallerRule
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Severity, StepView, on

# For each fault: what is wrong with the frame, and what to do.
_FAULTS: dict[str | None, tuple[str, str]] = {
    Fault.BINARY: ("is binary", "Send JSON in a text frame, with the audio in base64."),
    Fault.NOT_JSON: ("is not a JSON object", "Send each frame as one JSON object."),
    Fault.UNKNOWN_EVENT: (
        "has an event that the network does not know",
        "Send only the network's own events on its socket. Each has its own word for a flush.",
    ),
    Fault.WRONG_STREAM: (
        "has the id of another stream",
        "Keep the stream's id from this call's start frame, in an object of its own.",
    ),
    Fault.MISSING_FIELD: (
        "lacks a field that it must have",
        "Give audio as media.payload, each mark a name, and Twilio the streamSid of its start "
        "frame in every frame. Send nothing before that frame has come.",
    ),
    Fault.EXTRA_FIELD: (
        "has a field that the network does not know",
        "Send only the documented fields. Twilio logs warning 31951 for any other.",
    ),
    Fault.BAD_PAYLOAD: (
        "has a payload that is not standard base64",
        "Encode the audio with base64.b64encode(audio).decode().",
    ),
    Fault.FILE_HEADER: ("starts with a WAV header", "Send bare samples, with no header."),
    Fault.WRONG_FORMAT: (
        "names another format than the stream's",
        "Give the contentType and sampleRate of the start frame, and convert the audio to them.",
    ),
    Fault.QUEUE_FULL: (
        "came when the network's queue was full",
        "Pace long replies, so that you are never more than a few seconds ahead of the caller.",
    ),
}
_FRAMES = {"audio": "A frame of audio", "flush": "A flush", "mark": "A mark"}


class MalformedCallerFrame(CallerRule):
    """The app sends a phone network a frame that it rejects or ignores.

    Most networks say nothing on the socket, so the app cannot tell. The audio is not played, or the
    flush is not obeyed. A field too many is only a warning.
    """

    name = "malformed-caller-frame"
    severity = Severity.ERROR
    needs = (Need.CALLER,)
    gap_proof = True
    help = "Send the frames that the network documents, and nothing else."
    bad = """
        await socket.send_json({"event": "clear"})
    """
    good = """
        await socket.send_json({"event": "clear", "streamSid": stream_sid})
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._reported: set[tuple[str | None, str | None]] = set()

    @on(p.CallerMalformed)
    def _malformed(self, part: p.CallerMalformed) -> None:
        if (part.fault, part.meant) in self._reported:
            return
        self._reported.add((part.fault, part.meant))
        opened = self.step.after.caller.opened
        network = ((opened and opened.dialect) or "the network").capitalize()
        what, help = _FAULTS.get(part.fault, ("is malformed", self.help))
        self.report(
            self.step.event,
            f"{_FRAMES.get(part.meant or '', 'A frame')} that the app sent to {network} {what}.",
            severity=Severity.WARNING if part.fault == Fault.EXTRA_FIELD else None,
            culprit=self.places.get(part.meant) or self.places.get("other"),
            help=help,
        )


class CrossedCalls(CallerRule):
    """{threshold} or more of one call's speech turns up in another.

    A caller hears what the model says to someone else, or is heard in someone else's session. It
    shows only when two people call at once.
    """

    name = "crossed-calls"
    severity = Severity.ERROR
    needs = (Need.CALLER,)
    threshold_ms = 200
    gap_proof = True
    help = (
        "Keep each call's socket, queues and session in an object of its own, made in the "
        "handler. None of them may be a global, or an attribute of a class."
    )
    bad = """
        async def answer(socket):
            app.state.socket = socket
    """
    good = """
        async def answer(socket):
            await Call(socket).run()
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._ms: defaultdict[str, float] = defaultdict(float)

    @on(p.CallerPlayback)
    def _hears(self, part: p.CallerPlayback) -> None:
        ms = sum(span.ms for span in part.spans if span.foreign)
        self._count("This caller heard speech from another caller's session.", ms, "audio")

    @on(p.CallerForwarded)
    def _overhears(self, part: p.CallerForwarded) -> None:
        ms = sum(span.ms for span in part.spans if span.foreign)
        self._count("Another caller's speech was sent to this caller's session.", ms, "read")

    @on(p.CallerCrossed)
    def _strays(self, part: p.CallerCrossed) -> None:
        if part.voice == "model":
            self._count("Another caller heard what the model said to this one.", part.ms, "audio")
        else:
            self._count("This caller's speech went to another caller's session.", part.ms, "read")

    def _count(self, message: str, ms: float, place: str) -> None:
        before = self._ms[message]
        self._ms[message] += ms
        if before < self.threshold_ms <= self._ms[message]:
            self.report(self.step.event, message, culprit=self.places.get(place))
