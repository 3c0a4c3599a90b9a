"""A server that leaves the caller in silence."""

import math
from functools import partial

from tracekit.lifecycle.state import Connection
from tracekit.lifecycle.waiting import For, Wait
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration

_DEADLINE = "Give each interaction a deadline; past it, tell the caller and start a new session."

# For each kind of wait: when it began, and what to try.
_KINDS = {
    For.WORK: ("while IN_PROGRESS", _DEADLINE),
    For.REST: (
        "in the middle of a reply that had no generationComplete or turnComplete",
        "Watch for a reply that stops. After a few seconds send a short text turn, "
        "and if that gets nothing, resume on a new connection.",
    ),
    For.TURN: (
        "after the user's turn",
        "Give each turn a deadline of a few seconds. Past it, send the turn again with "
        "send_client_content(turn_complete=True), then resume on a new connection.",
    ),
    For.HEARD: (
        "after speech that was heard but never answered",
        "Start a timer at each input transcript. If no reply begins, send the transcript as a text "
        "turn, then resume on a new connection.",
    ),
    For.SPEECH: (
        "after speech on the microphone that the server never noticed",
        "Check that the audio is 16-bit mono PCM at its labelled rate, and that quiet audio or "
        "audio_stream_end follows speech. Then raise start_of_speech_sensitivity, "
        "or send activity_start and activity_end yourself.",
    ),
}


class ServerStall(Rule):
    """The server makes no progress for {threshold}, or the caller hangs up after a third of that.

    The wait starts at a committed user turn, at an input transcript, at a second or more of loud
    microphone audio followed by quiet, or where a reply stops with no `generationComplete` or
    `turnComplete`. While IN_PROGRESS only the full time counts, since healthy silences are long.
    Progress is model audio, video, text, an output transcript, a tool call or a `turnComplete`.
    Empty frames and resumption handles are not.

    It never fires for a transcription model, for a mute after the answer, or for speech that a
    proactive model (3.8 on) may choose to ignore. If the caller hangs up while the app owes the
    model a result, it is only info, and the fault is the unanswered call.
    """

    name = "server-stall"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.TIMES, Need.SERVER, Need.SPEECH)
    wants = (Need.CLIENT,)
    threshold_ms = 30_000
    shows = (Symptom.SILENCE, Symptom.UNHEARD)
    help = _DEADLINE
    bad = """
        await idle.wait()
    """
    good = """
        try:
            await asyncio.wait_for(idle.wait(), 30)
        except TimeoutError:
            await fall_back()
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._watching: set[int] = set()
        self._reported: dict[int, Event | None] = {}  # by generation: the last progress before it

    @on(
        *(p.MicAudio, p.InputTranscript, p.ModelAudio, p.ModelText, p.ModelVideo, p.TurnEnd),
        *(p.ClientContent, p.RealtimeText, p.ActivityEnd, p.UserSpeechEnd),
        steady=False,
    )
    def _watch(self, part: p.Part) -> None:
        """One timer runs for each connection, and looks up what is being waited for."""
        event = self.step.event
        if event.conn not in self._watching and event.t_ms is not None:
            self._watching.add(event.conn)
            self.step.later(event, self.threshold_ms, partial(self._look, event))

    def _look(self, began: Event) -> None:
        step = self.step
        now, latest = step.connection(began), step.latest
        if latest is None or latest.t_ms is None or not step.goes_on(now):
            self._watching.discard(began.conn)
            return
        wait, again = self._wait(now), partial(self._look, began)
        if wait and wait.what in _KINDS:
            from_ms = wait.silent_from_ms if wait.what is For.REST else wait.start.t_ms or 0
            if latest.t_ms < from_ms + self.threshold_ms:
                step.call_at(from_ms + self.threshold_ms, again)
                return
            message = (
                f"The server made no progress for {duration(self.threshold_ms)} "
                f"{_KINDS[wait.what][0]}, from {at(wait.start).removeprefix('at ')}."
            )
            self._report(now, wait, message)
        step.call_at(math.nextafter(latest.t_ms + self.threshold_ms, math.inf), again)

    @on(p.Close, p.HangUp)
    def _call_ends(self, part: p.Close | p.HangUp) -> None:
        was, event = self.step.before.connection, self.step.event
        wait = self._wait(was) if self.step.hung_up(part) else None
        if wait is None or event.t_ms is None or wait.what in (For.WORK, For.RESULT):
            return
        waited = event.t_ms - wait.silent_from_ms
        stalled = elapsed(wait.start, event) or 0  # longer, if audio was still playing at first
        if stalled < self.threshold_ms / 3 or waited < self.threshold_ms / 10:
            return
        by_app = isinstance(part, p.HangUp) and part.by == "app"
        ending = "until the app hung up" if by_app else "and hung up"
        message = f"The caller waited {duration(waited)} in silence {ending}"
        if wait.what is not For.TOOL:
            self._report(was, wait, f"{message}, {_KINDS[wait.what][0]}.", event)
            return
        self._reported[was.generation] = was.turn.progress
        self.report(
            event,
            f"{message}.",
            wait.start,
            severity=Severity.INFO,
            since=0,
            blames="client",
            help="Answer each call in a few seconds, with an error if need be.",
            call=self.step.before.open_calls[0],
            shows=(Symptom.SILENCE,),
        )

    def _wait(self, now: Connection) -> Wait | None:
        """The connection's wait, unless it has been reported or the model may rightly ignore it."""
        if self._reported.get(now.generation, False) is now.turn.progress:
            return None
        wait = self.step.waits.of(now, self.step.after)
        for_speech = wait is not None and wait.what in (For.HEARD, For.SPEECH)
        return None if for_speech and (now.may_ignore_speech or self.step.replaced(now)) else wait

    def _report(self, now: Connection, wait: Wait, message: str, end: Event | None = None) -> None:
        self._reported[now.generation] = now.turn.progress
        self.report(
            wait.start,
            message,
            end,
            since=0,  # any gap may hide an open call
            help=_KINDS[wait.what][1],
            shows=(Symptom.SILENCE,) if wait.what in (For.WORK, For.REST) else None,
        )
