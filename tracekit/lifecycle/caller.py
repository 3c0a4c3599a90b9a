"""What the caller has said, and what their player has in its queue.

The player plays audio in the order of its arrival, from the moment that it arrives, and a flush
empties it. Times here are when things happened, which is a little before their events.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.event import Event

AUDIBLE_DB = -36
_PAUSE_MS = 600  # a longer one ends an utterance


class Played(NamedTuple):
    """Audio in the player. A flush may yet cut it short."""

    arrived_ms: float
    starts_ms: float
    ends_ms: float
    audible: bool
    span: p.Span | None  # the speech that it is, cut to fit; None for a sound of the app's own

    @property
    def ms(self) -> float:
        return self.ends_ms - self.starts_ms

    def until(self, t_ms: float) -> "Played":
        """The part that has played by then, which must be after its start."""
        if t_ms >= self.ends_ms:
            return self
        span = self.span and _cut(self.span, self.span.at_ms, t_ms - self.starts_ms)
        return self._replace(ends_ms=t_ms, span=span)


class Caller(NamedTuple):
    opened: p.CallerOpen | None = None  # None if the trace has no caller's leg
    opened_ms: float | None = None
    close: p.CallerClose | None = None
    closed_ms: float | None = None
    spoke_from_ms: float | None = None  # the latest utterance
    spoke_until_ms: float | None = None
    queue_until_ms: float | None = None  # when the player runs dry
    sound_until_ms: float | None = None  # when the last that is audible in it ends
    played: tuple[Played, ...] = ()  # what the latest `CallerPlayback` added

    def queued_ms(self, t_ms: float) -> float:
        return max(0.0, (self.queue_until_ms or t_ms) - t_ms)


def opened(caller: Caller, part: p.CallerOpen, event: Event) -> Caller:
    return caller._replace(opened=part, opened_ms=part.when(event))


def spoke(caller: Caller, part: p.CallerAudio, event: Event) -> Caller:
    began = part.when(event)
    for after_ms, ms, db in part.stretches:
        if db > SPEECH_DB:
            start, last = began + after_ms, caller.spoke_until_ms
            goes_on = last is not None and start - last <= _PAUSE_MS
            first = caller.spoke_from_ms if goes_on else start
            caller = caller._replace(spoke_from_ms=first, spoke_until_ms=start + ms)
    return caller


def queued(caller: Caller, part: p.CallerPlayback, event: Event) -> Caller:
    began, dry, sound = part.when(event), caller.queue_until_ms, caller.sound_until_ms
    played = []
    for stretch, ms, span in _pieces(part):
        arrived = began + stretch.after_ms
        starts = arrived if dry is None else max(arrived, dry)
        dry = starts + ms
        played.append(Played(arrived, starts, dry, stretch.db >= AUDIBLE_DB, span))
        sound = dry if played[-1].audible else sound
    return caller._replace(queue_until_ms=dry, sound_until_ms=sound, played=tuple(played))


def flushed(caller: Caller, part: p.CallerPart, event: Event) -> Caller:
    now, dry, sound = part.when(event), caller.queue_until_ms, caller.sound_until_ms
    return caller._replace(
        queue_until_ms=dry and min(dry, now), sound_until_ms=sound and min(sound, now)
    )


def closed(caller: Caller, part: p.CallerClose, event: Event) -> Caller:
    if caller.close:
        return caller
    return flushed(caller, part, event)._replace(close=part, closed_ms=part.when(event))


def _pieces(part: p.CallerPlayback) -> Iterator[tuple[p.Stretch, float, p.Span | None]]:
    """The audio, cut wherever a stretch or a span ends."""
    spans, at = list(reversed(part.spans)), 0.0
    for stretch in part.stretches:
        end = at + stretch.ms
        while end - at > 1:  # the ends are rounded
            while spans and spans[-1].at_ms + spans[-1].ms <= at + 1:
                spans.pop()
            if spans and spans[-1].at_ms <= at + 1:
                stop = min(end, spans[-1].at_ms + spans[-1].ms)
                yield stretch, stop - at, _cut(spans[-1], at, stop - at)
            else:
                stop = min(end, spans[-1].at_ms) if spans else end
                yield stretch, stop - at, None
            at = stop
        at = end


def _cut(span: p.Span, at_ms: float, ms: float) -> p.Span:
    skipped = max(0.0, at_ms - span.at_ms)
    start = span.from_ms + skipped * span.speed
    return span._replace(
        at_ms=at_ms,
        ms=ms,
        from_ms=start,
        to_ms=start + ms * span.speed,
        quiet_before_ms=span.quiet_before_ms if skipped <= 1 else 0,
        quiet_after_ms=span.quiet_after_ms if skipped + ms >= span.ms - 1 else 0,
    )
