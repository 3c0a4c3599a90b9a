"""The model's speech that the caller hears, but not as it was said."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tracekit.lifecycle.caller import Played
from tracekit.protocol import parts as p
from tracekit.rules.caller.base import PlaybackRule
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.caller.replies import Reply
from tracekit.rules.engine.rule import Finding, Severity, StepView, at, on
from tracekit.text import duration

_OFF_SPEED = 0.06
_SPEED_SHOWS_MS = 200  # in a shorter span, rounding hides it


def off_speed(span: p.Span) -> bool:
    return span.ms >= _SPEED_SHOWS_MS and abs(span.speed - 1) > _OFF_SPEED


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

    def __init__(self, step: StepView) -> None:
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

    def __init__(self, step: StepView) -> None:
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
        spans = [piece.span for piece, _ in reply.played if piece.span]
        skipped = sum(
            max(0, b.from_ms - b.quiet_before_ms - a.to_ms - a.quiet_after_ms)
            for a, b in pairwise(spans)
        )
        # Audio that is dropped leaves gaps too. A resampler moves them off the cuts.
        if len(events) < self._TIMES or skipped >= total / 2:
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
