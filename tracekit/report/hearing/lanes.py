"""The call as the caller lived it: what they said, what they heard, and whom they waited for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tracekit.analysis.run import Analysis
from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol.caller.coding import QUIET_DB
from tracekit.protocol.event import Event
from tracekit.report.hearing.flaws import Flaw, Microphone, in_what_was_heard
from tracekit.report.hearing.listener import Hearing, Listener
from tracekit.report.hearing.queue import Piece
from tracekit.report.tracks import LEVELS, Lane, Meaning, Track, level
from tracekit.report.waits import shares
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.engine.finding import Finding
from tracekit.text import duration

_KINDS = {"cut off": "cut"}


class CallerLanes:
    """Give `observe` each part. What was heard and the waits are there after `conclude`."""

    def __init__(self, timed: bool) -> None:
        self.hearing = Hearing(False, {}, [], set(), [], Intervals())
        self.flaws: list[Flaw] = []  # in what was heard
        self.end_ms = float("-inf")  # of all that was heard, or would have been
        self._timed = timed
        self._listener, self._microphone = Listener(), Microphone()
        self._speech: defaultdict[int | None, Track] = defaultdict(Track)  # levels, by position
        self._said, self._unsaid, self._waits = Track(), Track(), Track()
        self._heard: list[Track] = []

    def observe(self, part: p.Part, event: Event, t_ms: float, before: State, after: State) -> None:
        if not self._timed or isinstance(part, p.MicAudio):
            return
        self._listener.observe(part, event, t_ms, before, after)
        if isinstance(part, p.ModelAudio):
            track = self._speech[event.conn]
            position = track.ends[-1] if track else 0.0
            track.add(position, position + part.audio.ms, level(part.audio.db))
        elif isinstance(part, p.CallerPart):
            self._microphone.observe(part, event)
            for after_ms, ms, db in part.stretches if isinstance(part, p.CallerAudio) else ():
                start_ms = part.when(event) + after_ms
                self._said.add(start_ms, start_ms + ms, level(db) if db > QUIET_DB else LEVELS[0])

    def conclude(self, analysis: Analysis, findings: Sequence[Finding]) -> None:
        self.hearing = hearing = self._listener.hearing(analysis.meter.moments)
        self.flaws = in_what_was_heard(hearing, findings)
        sounds = sorted((*hearing.pieces(), *hearing.other), key=lambda piece: piece.start_ms)
        levels = self._levels(sounds)
        self._heard = [levels, *self._marked(self.flaws, levels)]
        self._unsaid = _track(self._microphone.lost(findings))
        self.end_ms = max((one.ends[-1] for one in self._heard if one), default=self.end_ms)
        self._waits = Track()
        owned = ((wait, share) for share in shares(analysis.silences()) for wait in share.waits)
        for wait, share in sorted(owned, key=lambda pair: pair[0].start_ms):
            label = f"{share.name} {'~' * wait.estimated}{duration(wait.ms)}"
            meaning = Meaning(f"wait {wait.owner}", label, wait.seq or None)
            self._waits.add(wait.start_ms, wait.end_ms, meaning)

    def queued_ms(self, t_ms: float) -> float | None:
        """What the caller's player had yet to play then, if the trace knows."""
        return self._listener.queued_ms(t_ms) if self.hearing.known else None

    def lanes(self, sent: Track, typed: Track) -> list[Lane]:
        """`sent` is the microphone as the model got it, which stands in for the caller's own."""
        about = "The caller's microphone" + ", as your app sent it to the model" * (not self._said)
        lanes = [Lane("caller said", about, [self._said or sent, self._unsaid], [typed], "caller")]
        if self.hearing.known:
            about = "What the caller's player played"
            lanes.append(Lane("caller heard", about, self._heard, voice="model"))
        elif any(self._heard):
            about = "An estimate, from the model's audio, your app's signals and the hang-up"
            lanes.append(Lane("~caller heard", about, self._heard, voice="model"))
        if self._waits:
            about = "Each silence in which the caller was owed an answer, by who caused it"
            lanes.append(Lane("waited for", about, [self._waits]))
        return lanes

    def _levels(self, sounds: Iterable[Piece]) -> Track:
        track = Track()
        for piece in sounds:
            if piece.conn is None:
                track.add(piece.start_ms, piece.end_ms, LEVELS[2])
                continue
            for span, meaning in self._speech[piece.conn].between(piece.from_ms, piece.to_ms):
                track.add(piece.time_of(span.start_ms), piece.time_of(span.end_ms), meaning)
        return track

    def _marked(self, flaws: list[Flaw], levels: Track) -> list[Track]:
        """Speech that was cut off gives way to the next that was heard."""
        other, cut = Track(), []
        for piece in self.hearing.other:
            other.add(piece.start_ms, piece.end_ms, Meaning("other", "other sound"))
        for flaw in (one for one in flaws if one.kind == "cut off"):
            later = (span.start_ms for span, _ in levels.between(flaw.start_ms + 1, flaw.end_ms))
            cut.append(flaw._replace(end_ms=next(later, flaw.end_ms)))
        played = (one for one in flaws if one.kind in ("late", "stale"))
        lost = (one for one in flaws if one.kind == "lost")
        return [other, _track(cut), _track(lost), _track(played)]


def _track(flaws: Iterable[Flaw]) -> Track:
    track = Track()
    for flaw in flaws:
        meaning = Meaning(_KINDS.get(flaw.kind, flaw.kind), flaw.label, flaw.seq)
        track.add(flaw.start_ms, flaw.end_ms, meaning)
    return track
