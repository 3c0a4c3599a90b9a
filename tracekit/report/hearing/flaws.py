"""Speech that was lost, stale, late or cut off.

Whether speech was lost or stale is for the rules to say, since they know what excuses it. This only
finds where it lies.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tracekit.lifecycle.speech import BETWEEN_WORDS_MS, WORD_MS
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.event import Event
from tracekit.report.hearing.listener import Hearing
from tracekit.report.hearing.queue import Piece
from tracekit.rules.audio.playback import StalePlayback
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.caller.lost import SpeechLost
from tracekit.rules.caller.microphone import CallerAudioLost
from tracekit.rules.caller.replies import Reply
from tracekit.rules.engine.finding import Finding
from tracekit.text import duration

LATE_MS = 1000
_REACTION_MS = 1000  # a reply that stops so long before an interruption was still cut off by it
_STEP_MS = 100
_LONGEST_MS = 60_000  # of one level, whatever a file says


class Flaw(NamedTuple):
    """Speech that nobody heard lies where it would have been played."""

    start_ms: float
    end_ms: float
    kind: Literal["lost", "stale", "late", "cut off"]
    ms: float  # of speech; if it is late, by how much
    seq: int | None  # of its finding
    reply: Reply | None = None

    @property
    def label(self) -> str:
        """How much was lost is for the finding to say, which leaves out what it excuses."""
        if self.kind == "lost":
            return self.kind
        return f"{self.kind}{' by' * (self.kind == 'late')} {duration(self.ms)}"


def in_what_was_heard(hearing: Hearing, findings: Sequence[Finding]) -> list[Flaw]:
    return sorted(
        (*_unheard(hearing, findings), *_stale(hearing, findings), *_late(hearing)),
        key=lambda flaw: flaw.start_ms,
    )


def _unheard(hearing: Hearing, findings: Sequence[Finding]) -> Iterator[Flaw]:
    """One for each reply, after the last that was heard of it."""
    lost = {one.seq for one in findings if one.rule == SpeechLost.name}
    free_ms = float("-inf")
    for reply, pieces in hearing.replies.items():
        seq, arrived_ms = reply.first.seq, reply.arrivals[0]
        free_ms = start_ms = pieces[-1].end_ms if pieces else max(arrived_ms, free_ms)
        heard = Intervals((piece.from_ms, piece.to_ms) for piece in pieces)
        rest_ms = reply.to_ms - max(reply.from_ms, heard.end)
        stops = hearing.stops[bisect_left(hearing.stops, arrived_ms) :][:1]
        stopped = not hearing.known or any(one <= start_ms + _REACTION_MS for one in stops)
        if seq in lost or reply in hearing.unplayed:
            ms = sum(heard.missing(*sound) for sound in reply.sound) or rest_ms
            free_ms += ms
            yield Flaw(start_ms, free_ms, "lost", ms, seq, reply)
        elif stopped and rest_ms >= WORD_MS:
            yield Flaw(start_ms, start_ms + rest_ms, "cut off", rest_ms, None, reply)


def _stale(hearing: Hearing, findings: Sequence[Finding]) -> Iterator[Flaw]:
    interruptions = [one for one in findings if one.rule == StalePlayback.name]
    for reply, pieces in hearing.replies.items():
        at = bisect_left(interruptions, reply.first.seq, key=lambda one: one.seq)
        for one in interruptions[at : at + 1]:
            if after := [piece for piece in pieces if piece.end_ms > (one.t_ms or 0)]:
                start_ms, end_ms = max(after[0].start_ms, one.t_ms or 0), after[-1].end_ms
                yield Flaw(start_ms, end_ms, "stale", end_ms - start_ms, one.seq, reply)


def _late(hearing: Hearing) -> Iterator[Flaw]:
    """It had reached the app, and the caller's player had nothing else to play."""
    spoken = ((piece, reply) for reply, pieces in hearing.replies.items() for piece in pieces)
    sounds = [*spoken, *((piece, None) for piece in hearing.other)] if hearing.known else []
    last = Piece(-math.inf, -math.inf)
    for piece, reply in sorted(sounds, key=lambda sound: sound[0].start_ms):
        if reply:
            reached = last.to_ms if last.conn == piece.conn else 0
            skipped = max(0, piece.from_ms - max(reply.from_ms, reached))  # such as a pause
            due_ms = max(reply.arrival(piece.from_ms), last.end_ms)
            ms = hearing.stalls.missing(due_ms, piece.start_ms) - skipped
            if ms >= LATE_MS:
                yield Flaw(piece.start_ms, piece.end_ms, "late", ms, None, reply)
        last = piece


class Microphone:
    """The caller's speech, and how much of it reached the model. Give it the caller's leg."""

    def __init__(self) -> None:
        # Each has its first step, and the time, position and length of every tenth of a second.
        self._utterances: list[tuple[int, list[tuple[float, float, float]]]] = []
        self._spoke_until_ms = float("-inf")
        self._forwarded = Intervals()

    def observe(self, part: p.CallerPart, event: Event) -> None:
        if isinstance(part, p.CallerForwarded):
            for span in (span for span in part.spans if not span.foreign):
                start, end = span.from_ms - span.quiet_before_ms, span.to_ms + span.quiet_after_ms
                self._forwarded.add(start, end)
        elif isinstance(part, p.CallerAudio):
            position = part.from_ms
            for after_ms, ms, db in part.stretches:
                if db > SPEECH_DB:
                    self._add(event.seq, part.when(event) + after_ms, position, ms)
                position += ms

    def lost(self, findings: Iterable[Finding]) -> Iterator[Flaw]:
        named = {one.seq for one in findings if one.rule == CallerAudioLost.name}
        for seq, stretches in (one for one in self._utterances if one[0] in named):
            lost: list[list[float]] = []
            for t_ms, position, ms in stretches:
                if not (missing := self._forwarded.missing(position, position + ms)):
                    continue
                if not lost or t_ms - lost[-1][1] > WORD_MS:
                    lost.append([t_ms, t_ms, 0])
                lost[-1][1:] = t_ms + ms, lost[-1][2] + missing
            yield from (Flaw(start, end, "lost", ms, seq) for start, end, ms in lost)

    def _add(self, seq: int, t_ms: float, position: float, ms: float) -> None:
        if t_ms - self._spoke_until_ms > BETWEEN_WORDS_MS:
            self._utterances.append((seq, []))
        steps = range(0, min(math.ceil(ms), _LONGEST_MS), _STEP_MS)
        self._utterances[-1][1].extend(
            (t_ms + n, position + n, min(_STEP_MS, ms - n)) for n in steps
        )
        self._spoke_until_ms = t_ms + ms
