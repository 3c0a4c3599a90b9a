"""Faults in the audio that the client sends."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf, nextafter
from operator import sub

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.audio import Audio
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class ContainerAsPcm(Rule):
    """Audio labelled PCM starts with a WAV, WebM or Ogg signature.

    The model hears the header as a click, and compressed audio as noise.
    """

    name = "container-as-pcm"
    severity = Severity.ERROR
    needs = (Need.CLIENT,)
    gap_proof = True
    explains = (Symptom.CLOSE, Symptom.UNHEARD)
    help = "Send bare 16-bit mono samples: decode the file or the recorder's output first."
    bad = """
        data = Path("question.wav").read_bytes()
    """
    good = """
        with wave.open("question.wav") as file:
            data = file.readframes(file.getnframes())
    """

    _reported_on = 0

    @on(p.MicAudio, steady=False)
    def _mic(self, part: p.MicAudio) -> None:
        if part.audio.container:
            self._found(part.audio)

    @on(p.ClientContent)
    def _turn(self, part: p.ClientContent) -> None:
        for audio in part.audio:
            self._found(audio)

    def _found(self, audio: Audio) -> None:
        generation, event = self.step.after.connection.generation, self.step.event
        if audio.container and audio.rate and generation != self._reported_on:
            self._reported_on = generation
            kind = audio.container.upper()
            self.report(event, f"The audio sent {at(event)} is labelled PCM but is {kind}.")


@dataclass(slots=True)
class _Stream:
    """The latest microphone frames of one connection and one labelled rate."""

    rate: int
    next_look_ms: float
    times: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    # Where the frames came from, each with the index after its last.
    sources: list[tuple[int, Event | Steady]] = field(default_factory=list)
    looked_at: int = 0  # the index of the frame at the last look

    def samples_a_second(self, first: int, last: int) -> float:
        ms = self.times[last] - self.times[first]
        return sum(self.sizes[first + 1 : last + 1]) * 500 / ms if ms > 0 else 0.0

    def event(self, index: int) -> Event:
        end, source = next(one for one in self.sources if one[0] > index)
        return source if isinstance(source, Event) else source.mic_event(index - end)

    def forget_before(self, t_ms: float) -> None:
        count = max(0, min(self.looked_at, bisect_right(self.times, t_ms) - 1))
        del self.times[:count], self.sizes[:count]
        self.sources = [(end - count, source) for end, source in self.sources if end > count]
        self.looked_at -= count


class SampleRateMismatch(Rule):
    """Steady microphone audio arrives at another common rate than its label says.

    It takes {threshold} of evenly spaced frames, more than 20% off the labelled rate.
    Files sent in a burst do not count. The model hears the caller too slow or too fast.
    """

    name = "sample-rate-mismatch"
    severity = Severity.WARNING
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = 10_000
    explains = (Symptom.UNHEARD,)
    help = "Put the device's real rate in the MIME type, or resample to 16 kHz mono."
    bad = """
        Blob(data=chunk_at_48k, mime_type="audio/pcm;rate=16000")
    """
    good = """
        Blob(data=chunk_at_48k, mime_type="audio/pcm;rate=48000")
    """

    _COMMON = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
    _PAUSE_MS = 1500
    _SLICES = 5

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._streams: dict[int, _Stream] = {}
        self._reported: set[int] = set()

    @on(p.MicAudio)
    def _mic(self, part: p.MicAudio) -> None:
        event, audio = self.step.event, part.audio
        if event.t_ms is not None and audio.rate:
            self._add(event.conn, audio.rate, [event.t_ms], [audio.size], event)

    @on(Steady)
    def _frames(self, frames: Steady) -> None:
        if frames.mic:
            self._add(frames.run.conn, frames.mic_rate, frames.mic_times, frames.mic_sizes, frames)

    def _add(
        self, conn: int, rate: int, times: list[float], sizes: list[int], source: Event | Steady
    ) -> None:
        stream = self._streams.get(conn)
        if stream is None or stream.rate != rate or times[0] < stream.times[-1]:
            stream = self._streams[conn] = _Stream(rate, times[0] + self.threshold_ms)
        stream.times += times
        stream.sizes += sizes
        stream.sources.append((len(stream.times), source))
        while times[-1] >= stream.next_look_ms:
            last = bisect_left(stream.times, stream.next_look_ms, stream.looked_at)
            now_ms = stream.times[last]
            stream.next_look_ms = nextafter(now_ms + self.threshold_ms / self._SLICES, inf)
            lately = stream.samples_a_second(stream.looked_at, last)
            stream.looked_at = last
            if abs(lately / rate - 1) > 0.1 and conn not in self._reported:
                self._judge(stream, last)
            if now_ms - stream.times[0] > 4 * self.threshold_ms:
                stream.forget_before(now_ms - self.threshold_ms)

    def _judge(self, stream: _Stream, last: int) -> None:
        first = max(0, bisect_right(stream.times, stream.times[last] - self.threshold_ms) - 1)
        measured = stream.samples_a_second(first, last)
        nearest = min(self._COMMON, key=lambda rate: abs(measured - rate))
        if abs(measured / stream.rate - 1) <= 0.2 or abs(measured / nearest - 1) >= 0.05:
            return
        times = stream.times[first : last + 1]
        span = times[-1] - times[0]
        allowed_gap = min(self._PAUSE_MS, max(2 * span / (last - first), 250))
        if max(map(sub, times[1:], times)) > allowed_gap:
            return
        # Every slice of the window must have that rate, so that a burst cannot pass for one.
        ends = (times[0] + span * number / self._SLICES for number in range(self._SLICES))
        cuts = sorted({*(first + bisect_left(times, t_ms) for t_ms in ends), last})
        if all(
            abs(stream.samples_a_second(*pair) / measured - 1) < 0.15 for pair in pairwise(cuts)
        ):
            event = stream.event(last)
            self._reported.add(event.conn)
            message = (
                f"For {duration(span)} the microphone sent about {nearest} "
                f"samples a second, labelled as {stream.rate}."
            )
            self.report(event, message, stream.event(first))


class AudioOutsideActivity(Rule):
    """Automatic activity detection is off, and audio is sent outside `activityStart` and
    `activityEnd`.

    The server does not take that audio as a turn, so the caller gets no answer.
    """

    name = "audio-outside-activity"
    severity = Severity.WARNING
    needs = (Need.SETUP,)
    explains = (Symptom.UNHEARD,)
    help = "Send activity_start before the audio and activity_end after it."
    bad = """
        await session.send_realtime_input(audio=blob)
    """
    good = """
        await session.send_realtime_input(activity_start={})
        await session.send_realtime_input(audio=blob)
        await session.send_realtime_input(activity_end={})
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._outside_since: dict[int, Event] = {}
        self._reported: set[int] = set()

    @on(p.Setup, p.ActivityStart, p.ActivityEnd)
    def _boundary(self, part: p.Part) -> None:
        now = self.step.after.connection
        manual = now.setup is not None and now.setup.manual_activity
        if manual and not now.mic.in_activity and now.generation not in self._reported:
            self._outside_since[now.number] = self.step.event
        else:
            self._outside_since.pop(now.number, None)

    @on(p.MicAudio)
    def _mic(self, part: p.MicAudio) -> None:
        if self._outside_since and part.audio.size:
            self._sent(self.step.event)

    @on(Steady)
    def _frames(self, frames: Steady) -> None:
        if self._outside_since and frames.mic:
            self._sent(frames.mic_event(0))

    def _sent(self, event: Event) -> None:
        if since := self._outside_since.pop(event.conn, None):
            self._reported.add(self.step.after.connection.generation)
            message = f"Activity detection is off, and audio was sent {at(event)} in no activity."
            self.report(event, message, since)
