"""Interruptions that the caller did not mean."""

from tracekit.lifecycle.state import Server
from tracekit.lifecycle.turns import typed
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.text import duration


class RepeatedInterruption(Rule):
    """Three or more replies in a row are interrupted within {threshold} of their first audio.

    Echo is the usual cause: the microphone picks up the agent's voice, and the server takes it for
    the caller's. An interruption that the app causes by sending text does not count.
    """

    name = "repeated-interruption"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.TIMES, Need.SERVER, Need.SPEECH)
    threshold_ms = 2000
    help = (
        "Turn on echo cancellation, or try headphones to confirm it. If it is noise, lower "
        "start_of_speech_sensitivity."
    )
    bad = """
        getUserMedia({audio: {echoCancellation: false}})
    """
    good = """
        getUserMedia({audio: {echoCancellation: true}})
    """

    _IN_A_ROW = 3

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._reply: Event | None = None  # the first audio of one that has not been interrupted
        self._interruptions: list[Event] = []

    @on(p.ModelAudio, steady=False)
    def _audio(self, part: p.ModelAudio) -> None:
        if self.step.after.connection.turn.first_audio is self.step.event is not self._reply:
            if self._reply:
                self._interruptions.clear()
            self._reply = self.step.event

    @on(p.Interrupted)
    def _interrupted(self, part: p.Interrupted) -> None:
        was, now, event = self.step.before.connection, self.step.after.connection, self.step.event
        reply, self._reply = self._reply, None
        if reply is None:
            return
        after = elapsed(reply, event)
        speaking = was.turn.generating or was.playback.queued_ms(event.t_ms)
        soon = speaking and after is not None and after <= self.threshold_ms
        if not soon or now.turn.interrupted_by_client:
            self._interruptions.clear()
            return
        self._interruptions.append(event)
        if len(self._interruptions) == self._IN_A_ROW:
            message = (
                f"{self._IN_A_ROW} replies in a row were interrupted within "
                f"{duration(self.threshold_ms)} of starting. Echo is the usual cause: "
                "the microphone hears the agent's own voice."
            )
            self.report(event, message, *self._interruptions)


class CallerCutOff(Rule):
    """The server takes a pause for the end of the caller's turn, and is interrupted before it has
    said anything.

    The request reaches the model in two halves, and it may answer only the second.
    """

    name = "caller-cut-off"
    severity = Severity.INFO
    blames = "server"
    needs = (Need.SERVER, Need.SPEECH)
    help = (
        "If it happens often, raise silence_duration_ms or lower end_of_speech_sensitivity "
        "in automatic_activity_detection."
    )
    bad = """
        {"automatic_activity_detection": {"silence_duration_ms": 200}}
    """
    good = """
        {"automatic_activity_detection": {"silence_duration_ms": 1200}}
    """

    @on(p.Interrupted)
    def _interrupted(self, part: p.Interrupted) -> None:
        was, now, event = self.step.before.connection, self.step.after.connection, self.step.event
        turn, speech = was.turn, self.step.waits.speech(was)
        manual = was.setup is not None and was.setup.manual_activity
        working = turn.phase is Server.IN_PROGRESS or was.calls.open or was.calls.unspoken
        asked_in_text = now.turn.interrupted_by_client or (turn.asked and typed(turn.asked))
        if manual or working or asked_in_text or turn.interrupted:
            return
        spoke = speech.heard or speech.latest
        if (spoke or turn.phase is Server.AWAITING_SERVER) and not was.playback.queued_ms(
            event.t_ms
        ):
            message = (
                f"The server was interrupted {at(event)} before it had said anything: it took a "
                "pause for the end of the caller's turn, and the caller went on."
            )
            self.report(event, message, spoke)
