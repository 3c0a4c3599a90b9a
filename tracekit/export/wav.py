"""The call as it sounded: the caller on the left, the model on the right.

The model's audio arrives faster than it plays, so it is queued as a player would queue it, and an
interruption drops what had not been played.
"""

import math
import sys
import wave
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from tracekit.errors import TracekitError
from tracekit.protocol import audio
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.shape import fields, items
from tracekit.trace.source import Source

RATE = audio.MODEL_RATE
LONGEST_HOURS = 3

_JITTER_MS = 120  # a microphone frame that is no later than this follows the last without a gap


class NoAudio(TracekitError):
    """The trace can be read, and has no audio that can be written."""


@dataclass
class _Run:
    """Audio with no gap in it."""

    start_ms: float
    rate: int
    pcm: bytearray = field(default_factory=bytearray)

    @property
    def end_ms(self) -> float:
        return self.start_ms + len(self.pcm) * 500 / self.rate


class _Channel:
    def __init__(self, slack_ms: float) -> None:
        self.runs: list[_Run] = []
        self._slack_ms = slack_ms

    @property
    def end_ms(self) -> float:
        return self.runs[-1].end_ms if self.runs else 0.0

    def add(self, t_ms: float, rate: int, pcm: bytes) -> None:
        if not self.runs or self.runs[-1].rate != rate or t_ms > self.end_ms + self._slack_ms:
            self.runs.append(_Run(max(t_ms, self.end_ms), rate))
        self.runs[-1].pcm += pcm

    def cut(self, t_ms: float) -> None:
        while self.runs and self.runs[-1].start_ms >= t_ms:
            self.runs.pop()
        for run in self.runs[-1:]:
            del run.pcm[2 * round((t_ms - run.start_ms) * run.rate / 1000) :]


def write(source: Source, file: BinaryIO) -> float:
    """Returns the length in milliseconds."""
    samples = stereo(source, RATE)
    with wave.open(file, "wb") as out:
        out.setparams((2, 2, RATE, 0, "NONE", ""))
        out.writeframes(samples)
    return len(samples) * 500 / RATE


def stereo(source: Source, rate: int) -> "array[int]":
    """16-bit samples, left and right in turn, from the first event that has a time."""
    channels = _channels(source)
    length_ms = max(channel.end_ms for channel in channels)
    both = array("h", [0]) * (2 * (math.ceil(length_ms * rate / 1000) + 1))
    last = 0
    for side, channel in enumerate(channels):
        for run in channel.runs:
            samples, at = _resampled(run, rate), 2 * int(run.start_ms * rate / 1000)
            both[at + side : at + 2 * len(samples) : 2] = samples
            last = max(last, at + 2 * len(samples))
    del both[last:]
    return both


def _channels(source: Source) -> tuple[_Channel, _Channel]:
    caller, model = _Channel(_JITTER_MS), _Channel(0)
    zero: float | None = None
    for event in source.events():
        if event.t_ms is None:  # with no times, the two sides take turns
            now = max(caller.end_ms, model.end_ms)
        else:
            zero = event.t_ms if zero is None else zero
            now = event.t_ms - zero
        channel = caller if event.dir == "client" else model
        for rate, pcm in _pcm(event):
            channel.add(now, rate, pcm)
            if channel.end_ms > LONGEST_HOURS * 3_600_000:
                raise NoAudio(f"{source.path}: its audio runs over {LONGEST_HOURS} hours")
        if any(isinstance(part, p.Interrupted) for part in event.parts):
            model.cut(now)
    if not caller.runs and not model.runs:
        raise NoAudio(f"{source.path}: {_why_silent(source)}")
    return caller, model


def _why_silent(source: Source) -> str:
    if not source.is_trace or source.header.content == "full" or source.unsealed:
        return "it has no PCM audio"
    if "seal" in source.header.keys:
        return "its audio is sealed; give the private key with --key"
    return 'its audio was not kept; record with content="full" or seal_to'


def _pcm(event: Event) -> Iterator[tuple[int, bytes]]:
    top = fields(event.body if event.is_frame else None)
    realtime = fields(top.get("realtimeInput"))
    turns = [
        *items(fields(top.get("clientContent")).get("turns")),
        fields(top.get("serverContent")).get("modelTurn"),
    ]
    parts = (part for turn in turns for part in items(fields(turn).get("parts")))
    inline = (fields(part).get("inlineData") for part in parts)
    default = audio.MIC_RATE if event.dir == "client" else audio.MODEL_RATE
    for blob in map(
        fields, (*items(realtime.get("audio")), *items(realtime.get("mediaChunks")), *inline)
    ):
        rate = audio.pcm_rate(blob.get("mimeType"), default)
        if rate and (pcm := audio.decode(blob.get("data"))):
            yield rate, pcm


def _resampled(run: _Run, rate: int) -> "array[int]":
    """By linear interpolation, a phase at a time, since all samples of a phase share weights."""
    samples = array("h", run.pcm[: len(run.pcm) & ~1])
    if sys.byteorder == "big":
        samples.byteswap()
    if run.rate == rate:
        return samples
    common = math.gcd(rate, run.rate)
    up, down = rate // common, run.rate // common
    out = array("h", [0]) * (len(samples) * up // down)
    samples += samples[-1:]
    for phase in range(min(up, len(out))):
        at, late = divmod(phase * down, up)
        pairs = zip(
            range(phase, len(out), up), samples[at::down], samples[at + 1 :: down], strict=False
        )
        out[phase::up] = array("h", (a + (b - a) * late // up for _, a, b in pairs))
    return out
