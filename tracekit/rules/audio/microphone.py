"""Faults in the audio that the client sends."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from operator import sub
from typing import NamedTuple

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.audio import Audio
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, Step, at, on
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


class _Mark(NamedTuple):
    event: Event
    t_ms: float
    size: int  # bytes of the stream so far


@dataclass(slots=True)
class _Stream:
    """Microphone frames with no pause, cut into slices so that a burst cannot pass for a rate."""

    rate: int
    latest: float
    next_cut: float
    cuts: list[_Mark]
    size: int = 0
    frames: int = 0  # since the last cut, as is the gap
    longest_gap: float = 0.0


def _rate(start: _Mark, end: _Mark) -> float:
    return (end.size - start.size) * 500 / (end.t_ms - start.t_ms)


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

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._streams: dict[int, _Stream] = {}
        self._reported: set[int] = set()

    @on(p.MicAudio)
    def _mic(self, part: p.MicAudio) -> None:
        self._add(self.step.event, part.audio.size, part.audio.rate)

    def _add(self, event: Event, size: int, rate: int | None) -> None:
        t_ms = event.t_ms
        if t_ms is None or rate is None:
            return
        stream = self._streams.get(event.conn)
        if stream and stream.rate == rate and (gap := t_ms - stream.latest) < self._PAUSE_MS:
            stream.latest = t_ms
            stream.size += size
            stream.frames += 1
            if gap > stream.longest_gap:
                stream.longest_gap = gap
            if t_ms < stream.next_cut or self._cut(stream, _Mark(event, t_ms, stream.size)):
                return
        next_cut = t_ms + self.threshold_ms / self._SLICES
        self._streams[event.conn] = _Stream(rate, t_ms, next_cut, [_Mark(event, t_ms, 0)])

    @on(Steady)
    def _frames(self, frames: Steady) -> None:
        """Frames that only lengthen the slice are added at once, and the others one by one."""
        times, start = frames.mic_times, 0
        while start < len(times):
            stream, stop = self._streams.get(frames.run.conn), start
            if stream and stream.rate == frames.mic_rate:
                stop = bisect_left(times, stream.next_cut, start)
                within = times[start:stop]
                gaps = [*map(sub, within, [stream.latest, *within])]
                if (longest := max(gaps, default=0)) >= self._PAUSE_MS:
                    stop = start + next(at for at, gap in enumerate(gaps) if gap >= self._PAUSE_MS)
                    longest = max(gaps[: stop - start], default=0)
                if stop > start:
                    stream.latest = times[stop - 1]
                    stream.size += sum(frames.mic_sizes[start:stop])
                    stream.frames += stop - start
                    stream.longest_gap = max(stream.longest_gap, longest)
            if stop < len(times):
                self._add(frames.mic_event(stop), frames.mic_sizes[stop], frames.mic_rate)
            start = stop + 1

    def _cut(self, stream: _Stream, mark: _Mark) -> bool:
        """End a slice. False if its frames were not evenly spaced."""
        cuts = stream.cuts
        usual_gap = (mark.t_ms - cuts[-1].t_ms) / stream.frames
        if usual_gap <= 0 or stream.longest_gap > max(2 * usual_gap, 250):
            return False
        stream.next_cut += self.threshold_ms / self._SLICES
        stream.frames, stream.longest_gap = 0, 0.0
        cuts.append(mark)
        while mark.t_ms - cuts[1].t_ms >= self.threshold_ms:
            del cuts[0]
        if mark.t_ms - cuts[0].t_ms >= self.threshold_ms and mark.event.conn not in self._reported:
            self._judge(cuts, stream.rate)
        return True

    def _judge(self, cuts: list[_Mark], labelled: int) -> None:
        first, last = cuts[0], cuts[-1]
        measured = _rate(first, last)
        nearest = min(self._COMMON, key=lambda rate: abs(measured - rate))
        if abs(measured / labelled - 1) <= 0.2 or abs(measured / nearest - 1) >= 0.05:
            return
        if all(abs(_rate(*pair) / measured - 1) < 0.15 for pair in pairwise(cuts)):
            self._reported.add(last.event.conn)
            message = (
                f"For {duration(last.t_ms - first.t_ms)} the microphone sent about {nearest} "
                f"samples a second, labelled as {labelled}."
            )
            self.report(last.event, message, first.event)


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

    def __init__(self, step: Step) -> None:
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
