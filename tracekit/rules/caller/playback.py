"""The model's speech, on its way to the caller's ear."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from tracekit.lifecycle.caller import Played
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.caller.base import PlaybackRule
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.caller.replies import Reply
from tracekit.rules.engine.rule import Finding, Severity, Step, at, on
from tracekit.text import duration

_OFF_SPEED = 0.06
_SPEED_SHOWS_MS = 200  # in a shorter span, rounding hides it


def off_speed(span: p.Span) -> bool:
    return span.ms >= _SPEED_SHOWS_MS and abs(span.speed - 1) > _OFF_SPEED


class SpeechLost(PlaybackRule):
    """{threshold} or more of a reply never reaches the caller's ear, and no interruption or
    hang-up excuses it.

    The model sends speech several times faster than it plays. A queue with a limit, a flush at the
    end of each turn, or a flag that an interruption leaves set, each cut it short.
    """

    name = "speech-lost"
    severity = Severity.ERROR
    threshold_ms = 500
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

    def __init__(self, step: Step) -> None:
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
        return map(self._judge, self.replies.kept if self.step.after.caller.opened else ())

    def _judge(self, reply: Reply) -> Finding | None:
        if self._explained or self.doubt():
            return None
        began = reply.arrivals[0]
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
        lost -= other.within(began, due)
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


class SpeechDistorted(PlaybackRule):
    """The caller gets {threshold} or more of the model's speech at another speed, twice, out of
    order, or as noise.

    The model speaks 16-bit PCM at 24 kHz, and a phone network plays what it gets as its own rate
    and encoding, whatever it is.
    """

    name = "speech-distorted"
    severity = Severity.ERROR
    threshold_ms = 300
    help = "Convert from 16-bit PCM at 24 kHz to the rate and the encoding of the caller's line."
    bad = """
        pcm = resample(message.data, 16000, 8000)
    """
    good = """
        pcm = resample(message.data, 24000, 8000)
    """

    _ORDER_HELP = (
        "Send each chunk once, from one task. message.data holds the same audio as the parts of "
        "model_turn."
    )

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._sent: defaultdict[int, Intervals] = defaultdict(Intervals)  # by connection
        self._ms: defaultdict[str, float] = defaultdict(float)  # by the kind of distortion

    @on(p.CallerFlush, p.CallerMessage)
    def _may_start_again(self, part: p.Part) -> None:
        """An app may pause for a cough, or repeat itself when it is asked to."""
        if not isinstance(part, p.CallerMessage) or part.by == "caller" or part.means == "stop":
            self._sent.clear()

    @on(p.CallerPlayback)
    def _playback(self, part: p.CallerPlayback) -> None:
        for span in part.spans:
            if span.foreign:
                continue
            sent = self._sent[span.conn]
            twice = sent.within(span.from_ms, span.to_ms)
            late = sent.missing(span.from_ms, min(span.to_ms, max(sent.end, span.from_ms)))
            sent.add(span.from_ms, span.to_ms)
            if span.garbled:
                self._count("noise", span.ms, "as noise: it is not in the line's encoding")
            elif off_speed(span):
                self._count("speed", span.ms, f"at {span.speed:.2f} times its speed")
            elif max(twice, late) > 15:  # more than a resampler's overlap
                self._count("twice", twice, "twice", self._ORDER_HELP)
                self._count("order", late, "out of order", self._ORDER_HELP)

    def _count(self, kind: str, ms: float, how: str, help: str | None = None) -> None:
        before = self._ms[kind]
        self._ms[kind] += ms
        if before < self.threshold_ms <= self._ms[kind]:
            message = f"The caller heard the model's speech {how}."
            self.report(self.step.event, message, culprit=self.places.get("audio"), help=help)


class ChoppyPlayback(PlaybackRule):
    """The caller's player runs dry for {threshold} or more, three times within one reply.

    The caller hears the voice stutter. The finding says whether the model or the app was late, and
    how much audio in hand would have hidden it.
    """

    name = "choppy-playback"
    severity = Severity.WARNING
    threshold_ms = 60
    rests_on_timing = True
    help = (
        "Send audio as soon as it arrives. To pace it, sleep until a deadline that you keep, and "
        "stay a little ahead. Keep blocking work off the event loop."
    )
    bad = """
        await socket.send_bytes(chunk)
        await asyncio.sleep(0.1)
    """
    good = """
        await socket.send_bytes(chunk)
        plays_until = max(plays_until, loop.time()) + len(chunk) / 48000
        await asyncio.sleep(plays_until - loop.time() - 0.2)
    """

    _TIMES = 3
    _PAUSE_MS = 100  # a gap where the speech pauses anyway is not heard as one

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._excused = Intervals()

    @on(p.CallerStalled, p.CallerFlush)
    def _not_the_apps_doing(self, part: p.CallerStalled | p.CallerFlush) -> None:
        now = part.when(self.step.event)
        self._excused.add(now - 1, now + (part.ms if isinstance(part, p.CallerStalled) else 1))

    def retire(self, reply: Reply) -> None:
        self.emit(self._judge(reply))

    def provisional(self) -> Iterator[Finding | None]:
        return map(self._judge, self.replies.kept)

    def _judge(self, reply: Reply) -> Finding | None:
        late: Counter[bool] = Counter()  # by whether it was the model
        total, events = 0.0, []
        for (before, _), (after, event) in pairwise(reply.played):
            if (gap := self._gap(before, after)) >= self.threshold_ms:
                assert after.span
                late[reply.arrival(after.span.from_ms) > after.starts_ms - gap / 2] += 1
                total += gap
                events.append(event)
        if len(events) < self._TIMES:
            return None
        model = late[True] >= late[False]
        message = (
            f"The caller's player ran dry {len(events)} times in the reply that began "
            f"{at(reply.first)}, because the {'model' if model else 'app'} was late with its "
            f"audio. A buffer of {duration(total)} would have prevented it."
        )
        if model:
            help = "Hold back the start of each reply by that much, if the delay is acceptable."
            return self.finding(events[0], message, reply.first, blames="server", help=help)
        return self.finding(events[0], message, reply.first, culprit=self.places.get("audio"))

    def _gap(self, before: Played, after: Played) -> float:
        assert before.span and after.span
        silence = before.ends_ms, after.starts_ms
        if before.span.quiet_after_ms > self._PAUSE_MS < after.span.quiet_before_ms:
            return 0
        if self._excused.within(*silence):
            return 0
        skipped = abs(after.span.from_ms - before.span.to_ms)
        return self.own_sounds.missing(*silence) - skipped
