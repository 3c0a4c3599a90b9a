"""The model's speech that the caller never hears."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from math import inf

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.caller.base import PlaybackRule
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.caller.replies import Reply
from tracekit.rules.engine.rule import Finding, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class SpeechLost(PlaybackRule):
    """{threshold} or more of a reply never reaches the caller's ear, and no interruption or
    hang-up excuses it.

    The model sends speech several times faster than it plays. A queue with a limit, a flush at the
    end of each turn, or a flag that an interruption leaves set, each cut it short.
    """

    name = "speech-lost"
    severity = Severity.ERROR
    threshold_ms = 500
    shows = (Symptom.UNPLAYED,)
    help = (
        "Send the audio of every part of every message, through a queue that has no limit, and "
        "empty that queue only on interrupted."
    )
    bad = """
        speaker = asyncio.Queue(maxsize=5)
        with suppress(asyncio.QueueFull):
            speaker.put_nowait(part.inline_data.data)
    """
    good = """
        speaker = asyncio.Queue()
        speaker.put_nowait(part.inline_data.data)
    """

    _GRACE_MS = 2000  # of silence, after which the rest of a reply is not merely late
    _REACTION_MS = 300

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._interruptions: list[float] = []
        self._requests: list[float] = []  # when the caller may have asked the app to stop
        self._flushes: list[tuple[float, Event]] = []
        self._stalls = Intervals()
        self._explained = False  # by another rule

    @on(p.Interrupted)
    def _interrupted(self, part: p.Interrupted) -> None:
        insort(self._interruptions, self.step.event.t_ms or 0)

    @on(p.CallerAudio)
    def _caller_speaks(self, part: p.CallerAudio) -> None:
        began = self.step.after.caller.spoke_from_ms
        if began is not None and began != self.step.before.caller.spoke_from_ms:
            insort(self._requests, began)

    @on(p.CallerMessage)
    def _message(self, part: p.CallerMessage) -> None:
        if part.by == "caller":
            insort(self._requests, part.when(self.step.event))

    @on(p.CallerFlush)
    def _flush(self, part: p.CallerFlush) -> None:
        now, spoke = part.when(self.step.event), self.step.after.caller.spoke_until_ms
        if spoke is not None and now - spoke <= self._GRACE_MS:
            insort(self._requests, now)
        elif self.step.before.caller.queued_ms(now):
            self._flushes = [*self._flushes[-15:], (now, self.step.event)]

    @on(p.CallerStalled)
    def _stalled(self, part: p.CallerStalled) -> None:
        self._stalls.add(now := part.when(self.step.event), now + part.ms)

    @on(p.CallerCrossed, p.CallerMalformed)
    def _went_astray(self, part: p.CallerCrossed | p.CallerMalformed) -> None:
        if isinstance(part, p.CallerCrossed):
            self._explained |= part.voice == "model"
        else:
            self._explained |= part.meant == "audio" and part.fault != "extra_field"

    def retire(self, reply: Reply) -> None:
        self.emit(self._judge(reply))

    def provisional(self) -> Iterator[Finding | None]:
        return map(self._judge, self.replies.kept)

    def _judge(self, reply: Reply) -> Finding | None:
        began, opened_ms = reply.arrivals[0], self.step.after.caller.opened_ms
        # A session that was opened ahead of its caller may have greeted nobody.
        if opened_ms is None or began < opened_ms or self._explained or self.doubt():
            return None
        interrupted, asked = _next(self._interruptions, began), _next(self._requests, began)
        heard, reached, silent_from = Intervals(), reply.from_ms, reply.arrivals[-1]
        for piece, _ in reply.played:
            assert piece.span
            span = piece.span
            heard.add(span.from_ms - span.quiet_before_ms, span.to_ms + span.quiet_after_ms)
            silent_from = max(silent_from, piece.ends_ms)
            if piece.arrived_ms < min(interrupted, asked):
                reached = max(reached, span.to_ms)
        if not reply.played:  # an app may hold a reply back until its turn is complete
            silent_from = max(silent_from, reply.ended_ms or began + reply.to_ms - reply.from_ms)
        due = self._due(reply, silent_from)
        if due <= min(interrupted, self.seen_until_ms) and asked > silent_from + self._REACTION_MS:
            reached = reply.to_ms
        lost = sum(heard.missing(start, min(end, reached)) for start, end in reply.sound)
        # Other sound, with the softer sound around it, may be that speech unrecognised.
        edge = self._REACTION_MS
        other = Intervals((a - edge, b + edge) for a, b in self.own_sounds if began < b and a < due)
        lost -= sum(self.own_audio.within(max(a, began), min(b, due)) for a, b in other)
        return self._lost(reply, lost, due) if lost >= self.threshold_ms else None

    def _due(self, reply: Reply, silent_from: float) -> float:
        """When the rest of the reply should have begun to play."""
        busy, overtaken = Intervals((*self.own_sounds, *self._stalls)), inf
        for other in self.replies.kept:
            if other.played and other.first.seq > reply.first.seq:
                overtaken = min(overtaken, other.played[0][0].starts_ms)
            elif other.played:
                busy.add(other.played[0][0].starts_ms, other.played[-1][0].ends_ms)
        for start, end in busy:
            if start < silent_from + self._GRACE_MS:
                silent_from = max(silent_from, end)
        return min(silent_from + self._GRACE_MS, overtaken)

    def _lost(self, reply: Reply, lost: float, due: float) -> Finding | None:
        length = reply.to_ms - reply.from_ms
        share = "any" if not reply.played else duration(lost)
        message = (
            f"The caller never heard {share} of the {duration(length)} "
            f"that the model said {at(reply.first)}."
        )
        flush = next((one for t_ms, one in self._flushes if reply.arrivals[0] <= t_ms <= due), None)
        return self.finding(
            reply.first,
            message,
            flush,
            note=" The app emptied the player, though nobody had interrupted." if flush else "",
            culprit=self.places.get("flush" if flush else "audio"),
            since=0,
        )


def _next(times: list[float], start: float) -> float:
    index = bisect_left(times, start)
    return times[index] if index < len(times) else inf
