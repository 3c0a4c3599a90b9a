"""Faults in the model's audio, and in how the app plays it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB, Audio
from tracekit.protocol.event import Event, elapsed
from tracekit.rules import frameworks
from tracekit.rules.caller.barge_in import TalkedOver
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, at, on
from tracekit.text import duration


@dataclass(slots=True)
class _BargeIn:
    interrupted: Event
    known: Event  # when the app could first know of it
    queued: Event | None
    stopped: Event | None = None


class StalePlayback(TalkedOver):
    """The old reply goes on for over {threshold} after `interrupted`.

    Audio arrives faster than it plays, so the agent keeps talking over the caller.

    With the caller's leg, the rule goes by what the caller's player had: the app sent no flush, or
    a malformed one, or kept sending. Without it, the app had reported queued audio, and has since
    reported neither a flush nor an empty queue.
    """

    name = "stale-playback"
    severity = Severity.ERROR
    needs = (Need.PLAYBACK, Need.TIMES)
    threshold_ms = 300
    rests_on_timing = True
    in_framework = frameworks.BARGE_IN
    help = "On interrupted, empty the playback queue and drop audio of the old turn."
    bad = """
        if content.interrupted:
            log.info("interrupted")
    """
    good = """
        if content.interrupted:
            player.flush()
            rec.mark("playback_flushed")
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._queued: dict[int, Event] = {}
        self._current: dict[int, _BargeIn] = {}

    @on(p.Interrupted)
    def _interrupted(self, part: p.Interrupted) -> None:
        event, playback = self.step.event, self.step.before.connection.playback
        earlier = self._current.get(event.conn)
        if earlier and earlier.queued:
            return
        queued = self._queued.get(event.conn) if playback.reported_ms else None
        self._current[event.conn] = _BargeIn(event, event, queued)

    @on(p.ReadLate)
    def _read_late(self, part: p.ReadLate) -> None:
        event = self.step.event
        barge_in = self._current.get(event.conn)
        if barge_in and event.read is not None and event.read < barge_in.interrupted.seq:
            barge_in.known = event

    @on(p.AppState)
    def _app_reports(self, report: p.AppState) -> None:
        if "playback_ms" not in report.given:
            return
        event = self.step.event
        self._queued[event.conn] = event
        barge_in = self._current.get(event.conn)
        if barge_in and event.read is not None and event.read < barge_in.interrupted.seq:
            barge_in.queued = event if report.playback_ms else None
        elif not report.playback_ms:
            self._stopped(report)

    @on(p.PlaybackFlushed, p.PlaybackDrained, p.Close, p.ReadingStopped)
    def _stopped(self, part: p.Part) -> None:
        event = self.step.event
        if barge_in := self._current.pop(event.conn, None):
            barge_in.stopped = event
            if event.read is not None and event.read < barge_in.interrupted.seq:
                barge_in.queued = None
            self.emit(self._judge(barge_in))

    def provisional(self) -> Iterator[Finding | None]:
        yield from map(self._judge, self._current.values())
        yield from self.talked_over()

    def _judge(self, barge_in: _BargeIn) -> Finding | None:
        interrupted, stopped = barge_in.interrupted, barge_in.stopped
        went_on = elapsed(barge_in.known, stopped or self.step.latest)
        if self.step.after.caller.opened and not self.doubt():
            return None  # what the caller heard is better evidence
        if not (barge_in.queued and went_on and went_on > self.threshold_ms):
            return None
        message = (
            f"The caller interrupted {at(interrupted)}, "
            f"and the app's audio was still queued {duration(went_on)} later."
        )
        return self.finding(interrupted, message, barge_in.queued, stopped)


class SilentAudio(Rule):
    """A model turn holds {threshold} of audio or more, and none is above -60 dBFS.

    Every frame looks healthy, and the caller hears nothing.
    """

    name = "silent-audio"
    severity = Severity.WARNING
    blames = "server"
    needs = (Need.SERVER,)
    threshold_ms = 2000
    help = "Watch the level of what you play, and ask again or reconnect when a turn is silent."
    bad = """
        player.play(message.data)
    """
    good = """
        player.play(message.data)
        heard = heard or peak(message.data) > 32  # look at it when the turn ends
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._turns: dict[int, tuple[Event, float] | None] = {}  # None once it was audible

    @on(p.ModelAudio)
    def _audio(self, part: p.ModelAudio) -> None:
        self._add(self.step.event, part.audio)

    @on(Steady)
    def _frames(self, frames: Steady) -> None:
        if frames.model and self._turns.get(frames.run.conn, ()) is not None:
            for event in frames.model_events():
                self._add(event, cast(p.ModelAudio, event.parts[0]).audio)

    def _add(self, event: Event, audio: Audio) -> None:
        so_far = self._turns.get(event.conn, (event, 0.0))
        if so_far and audio.ms:
            silent = audio.size < 2 or (audio.db is not None and audio.db <= SILENCE_DB)
            self._turns[event.conn] = (so_far[0], so_far[1] + audio.ms) if silent else None

    @on(p.GenerationComplete, p.TurnEnd, p.Interrupted, p.Close)
    def _turn_ends(self, part: p.Part) -> None:
        event = self.step.event
        if isinstance(part, p.TurnEnd) and not part.complete and part.status is not p.Status.IDLE:
            return
        silent = self._turns.pop(event.conn, None)
        if silent and silent[1] >= self.threshold_ms:
            message = f"The model's turn held {duration(silent[1])} of audio, all of it silent."
            self.report(event, message, silent[0])


class AudioNeverPlayed(Rule):
    """The app reports `playback_ms`, and it stays at 0 through {threshold} of the model's audio.

    Audio arrives faster than it plays, so a queue should build up. If none does, the app may be
    dropping the audio, and the caller hears nothing.
    """

    name = "audio-never-played"
    severity = Severity.INFO
    needs = (Need.PLAYBACK, Need.SERVER, Need.SPEECH, Need.TIMES)
    threshold_ms = 2000
    help = (
        "Queue the audio of every part of model_turn, not only the first. Check that no flag left "
        "by an interruption discards it, and that playback_ms reads the queue that you play from."
    )
    bad = """
        if content.output_transcription:
            show(content.output_transcription.text)
        elif message.data:  # one message can hold both
            player.play(message.data)
    """
    good = """
        if content.output_transcription:
            show(content.output_transcription.text)
        if message.data:
            player.play(message.data)
    """

    _TO_READ_MS = 1000  # for the app to read a burst of frames, and report its queue

    _played: Event | None = None  # the latest sign that the app had audio to play
    _suspect: tuple[Event, Event, float] | None = None  # a reply's start, end and length
    _reported = False

    @on(p.AppState, p.PlaybackDrained, p.PlaybackFlushed, p.ReadingStopped)
    def _app_reports(self, part: p.Part) -> None:
        playbacks = self.step.before.connection.playback, self.step.after.connection.playback
        if not isinstance(part, p.AppState) or any(one.reported_ms for one in playbacks):
            self._played, self._suspect = self.step.event, None

    @on(p.GenerationComplete, p.TurnEnd)
    def _reply_ends(self, part: p.Part) -> None:
        was, event = self.step.before.connection, self.step.event
        first = was.turn.first_audio
        if first is None or was.playback.reported_ms != 0 or self._reported or self._suspect:
            return
        played = self._played is not None and self._played.seq > first.seq
        if was.reply_ms >= self.threshold_ms and not (played or was.turn.interrupted):
            self._suspect = suspect = first, event, was.reply_ms
            self.step.later(event, self._TO_READ_MS, partial(self._due, suspect))

    def _due(self, suspect: tuple[Event, Event, float]) -> None:
        if suspect is self._suspect:
            first, end, ms = suspect
            self._reported, self._suspect = True, None
            message = (
                f"The model sent {duration(ms)} of audio, and the app's playback_ms stayed at 0."
            )
            self.report(end, message, first)
