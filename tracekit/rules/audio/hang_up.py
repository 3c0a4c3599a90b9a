"""Calls that the client ends too soon."""

from collections.abc import Iterator
from dataclasses import replace

from tracekit.lifecycle.state import Connection, Reply
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, at, on
from tracekit.text import duration


class ReplyCutOff(Rule):
    """The client closes while a reply is still being generated or has {threshold} left to play, or
    before the last words that it sent were transcribed.

    If the app ended the call, the goodbye was clipped or the last words were lost. A caller who
    hangs up early looks the same, unless a framework says who it was.
    """

    name = "reply-cut-off"
    severity = Severity.INFO
    needs = (Need.SERVER, Need.SPEECH)
    wants = (Need.TIMES,)
    threshold_ms = 300
    in_framework = frameworks.GOODBYE
    help = "Before you close, wait for turn_complete and for the playback queue to empty."
    bad = """
        await respond(hang_up_call, {})
        await asyncio.sleep(3)
        await session.close()
    """
    good = """
        await respond(hang_up_call, {})
        await turn_complete.wait()
        await player.drain()
        await session.close()
    """

    _JUST_NOW_MS = 3000  # a reply or a transcript that is later than this has stalled
    _WORD_MS = 500
    _ESTIMATE_OFF_MS = 1000  # turnComplete waits for the server's own estimate of the playback

    _transcribes = False
    _settled = False  # the framework has said all that there is to say
    _app_hang_up: Event | None = None
    _held: Finding | None = None  # until the framework says who hung up

    @on(p.InputTranscript)
    def _transcript(self, part: p.InputTranscript) -> None:
        self._transcribes = True

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        self._transcribes |= (
            setup.input_transcription or not self.step.after.connection.profile.speaks
        )
        self._settled, self._app_hang_up, self._held = False, None, None

    @on(p.HangUp)
    def _hang_up(self, part: p.HangUp) -> None:
        if part.by is None:  # the framework cannot tell, so the close speaks for itself
            return
        event, held, self._held = self.step.event, self._held, None
        self._settled = True
        if part.by != "app":
            return
        if part.unplayed_ms is not None and part.unplayed_ms >= self.threshold_ms:
            unplayed = duration(part.unplayed_ms)
            message = f"The app ended the call {at(event)} with {unplayed} of its reply unplayed."
            self.report(event, message)
        elif held:
            self.emit(replace(held, at=(*event.at, *held.at)))
        elif not self.step.before.connection.closed:
            self._settled, self._app_hang_up = False, event

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        if self._settled or not self.step.hung_up(close):
            return
        was = self.step.before.connection
        finding = self._reply(was) or self._last_words(was)
        if self.step.framework.reports_hang_ups and not self._app_hang_up:
            self._held = finding
        else:
            self.emit(finding)

    def provisional(self) -> Iterator[Finding | None]:
        yield self._held

    def _reply(self, was: Connection) -> Finding | None:
        event, turn = self.step.event, was.turn
        if turn.interrupted or turn.progress is None:
            return None
        unplayed = was.playback.queued_ms(event.t_ms) or 0
        if was.playback.estimated and not turn.generating and unplayed < self._ESTIMATE_OFF_MS:
            unplayed = 0
        recent = unplayed or (elapsed(turn.progress, event) or 0) <= self._JUST_NOW_MS
        if turn.first_audio and recent and turn.reply is Reply.STREAMING and not was.calls.open:
            what = "the model was still generating its reply"
        elif unplayed >= self.threshold_ms and not self.step.framework.plays_after_close:
            about = "about " if was.playback.estimated else ""
            what = f"{about}{duration(unplayed)} of the reply was still to be played"
        else:
            return None
        message = f"The client closed {at(event)} while {what}."
        return self.finding(event, message, turn.progress, culprit=self._app_hang_up)

    def _last_words(self, was: Connection) -> Finding | None:
        event, speech = self.step.event, self.step.waits.speech(was)
        loud, ago = speech.loud, elapsed(speech.loud, event)
        if not self._transcribes or was.turn.generating or ago is None or ago > self._JUST_NOW_MS:
            return None
        untranscribed = elapsed(speech.heard, loud) if speech.heard else speech.longest_ms
        if (untranscribed or 0) < self._WORD_MS:
            return None
        message = (
            f"The client closed {duration(ago)} after the caller's last words, "
            "which were never transcribed."
        )
        fix = "Send audio_stream_end, and wait for the last transcript before you close."
        return self.finding(event, message, speech.heard, loud, help=fix, in_framework={})
