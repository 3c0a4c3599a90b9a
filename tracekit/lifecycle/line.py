"""Speech at the caller's own end of the line, for a trace that has the caller's leg."""

from bisect import bisect_right

from tracekit.lifecycle.caller import Caller
from tracekit.lifecycle.speech import (
    BETWEEN_WORDS_MS,
    BREATH_MS,
    UNNOTICED_MS,
    WORD_MS,
    Stretch,
    Voice,
    cut_short,
)
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.event import Event


class Line:
    def __init__(self) -> None:
        self.voice = Voice()
        self.opened = False
        self.closed: Event | None = None
        self._speech: list[Stretch] = []  # the model's, as it was played
        self._sound: list[Stretch] = []  # that and the app's own sounds
        self._played = self._unread_frames = False
        self._dry_ms = float("-inf")  # when the player last started again after running dry
        self._queued_until_ms = float("-inf")

    @property
    def heard(self) -> list[Stretch] | None:
        """None if the app's audio may be in frames that tracekit could not read."""
        if not self.opened or (self._unread_frames and not self._played):
            return None
        return self._speech or self._sound

    def observe(self, part: p.CallerPart, event: Event, caller: Caller) -> None:
        self.opened = True
        match part:
            case p.CallerAudio():
                for after_ms, ms, db in part.stretches:
                    if db >= SPEECH_DB:
                        start_ms = part.when(event) + after_ms
                        self.voice.add(start_ms, start_ms + ms, event.seq, ms)
            case p.CallerPlayback():
                self._play(event, caller)
            case p.CallerMessage(by="app", means="other"):
                self._unread_frames = True
            case p.CallerFlush():
                self._queued_until_ms = min(self._queued_until_ms, part.when(event))
                cut_short(self._speech, part.when(event))
                cut_short(self._sound, part.when(event))
            case p.CallerClose():
                self.closed = self.closed or event

    def spoke_until(self, after_ms: float, by_ms: float) -> float | None:
        """The end of the last words between two times."""
        stretches = self.voice.stretches
        at = bisect_right(stretches, by_ms + BETWEEN_WORDS_MS, key=_end)
        while at and stretches[at - 1].end_ms > after_ms:
            at -= 1
            if stretches[at].ms >= WORD_MS:
                return stretches[at].end_ms
        return None

    def heard_from(self, t_ms: float, before_ms: float) -> float | None:
        """When audio that reached the app at `t_ms` began to be heard, if it did in time."""
        heard = self.heard
        if heard is None:
            return t_ms
        at = bisect_right(heard, t_ms, key=_end)
        found = at < len(heard) and heard[at].start_ms < before_ms
        return max(t_ms, heard[at].start_ms) if found else None

    def _play(self, event: Event, caller: Caller) -> None:
        self._played = True
        for played in caller.played:
            if played.starts_ms - self._queued_until_ms >= UNNOTICED_MS:
                self._dry_ms = played.starts_ms
            self._queued_until_ms = played.ends_ms
            if not played.audible:
                continue
            is_ours = played.span and not played.span.foreign
            for heard in (self._sound, self._speech) if is_ours else (self._sound,):
                last = heard[-1] if heard else None
                if last and self._dry_ms < last.end_ms > played.starts_ms - BREATH_MS:
                    last.end_ms = played.ends_ms
                else:
                    heard.append(Stretch(played.starts_ms, played.ends_ms, event.seq))


def _end(stretch: Stretch) -> float:
    return stretch.end_ms
