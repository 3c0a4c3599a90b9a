"""Faults in the model's audio, and in how the app plays it."""

from collections.abc import Iterator
from dataclasses import dataclass

from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, Step, at, on
from tracekit.text import duration


@dataclass(slots=True)
class _BargeIn:
    interrupted: Event
    known: Event  # when the app could first know of it
    queued: Event | None
    stopped: Event | None = None


class StalePlayback(Rule):
    """The app had queued audio at `interrupted`, and {threshold} later has reported neither a
    flush nor an empty queue.

    Audio arrives faster than it plays, so the agent keeps talking over the caller.
    """

    name = "stale-playback"
    severity = Severity.ERROR
    needs = (Need.PLAYBACK, Need.TIMES)
    threshold_ms = 300
    rests_on_timing = True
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

    def __init__(self, step: Step) -> None:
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
        return map(self._judge, self._current.values())

    def _judge(self, barge_in: _BargeIn) -> Finding | None:
        interrupted, stopped = barge_in.interrupted, barge_in.stopped
        went_on = elapsed(barge_in.known, stopped or self.step.latest)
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

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._turns: dict[int, tuple[Event, float] | None] = {}  # None once it was audible

    @on(p.ModelAudio)
    def _audio(self, part: p.ModelAudio) -> None:
        event, audio = self.step.event, part.audio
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
