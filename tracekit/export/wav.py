"""The call as it sounded: the caller on the left, and what they heard on the right."""

import math
import struct
import sys
import wave
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import BinaryIO, NamedTuple

from tracekit.errors import TracekitError
from tracekit.protocol import audio
from tracekit.protocol import parts as p
from tracekit.protocol.caller.coding import ENCODINGS, from_alaw, from_mulaw
from tracekit.protocol.event import Event
from tracekit.protocol.shape import fields, items
from tracekit.protocol.values import count, number
from tracekit.report.hearing.listener import empties_the_player
from tracekit.report.scan import Scan
from tracekit.trace.source import Source

RATE = audio.MODEL_RATE
LONGEST_HOURS = 3

_JITTER_MS = 120  # a microphone frame that is no later than this follows the last without a gap
_ROUNDING_MS = 0.01
_LOWEST_RATE = 1000
_LAWS = {"mulaw": [*map(from_mulaw, range(256))], "alaw": [*map(from_alaw, range(256))]}


class NoAudio(TracekitError):
    """The trace can be read, and has no audio that can be written."""


class Basis(Enum):
    """How the right channel is known."""

    RECORDED = "This is what the caller heard, as recorded on their line."
    REBUILT = "This is what the caller heard: the model's audio, at the times that they got it."
    ESTIMATED = (
        "This is an estimate of what the caller heard. It follows the app's playback signals, "
        "interruptions and the hang-up."
    )
    UNTIMED = "This is an estimate: the trace has no times, so the two sides take turns."


class Sound(NamedTuple):
    samples: "array[int]"  # 16-bit, left and right in turn, from the first event that has a time
    rate: int
    basis: Basis

    @property
    def ms(self) -> float:
        return len(self.samples) * 500 / self.rate


@dataclass
class _Run:
    """Audio with no gap in it."""

    start_ms: float
    rate: int
    pcm: bytearray = field(default_factory=bytearray)

    @property
    def end_ms(self) -> float:
        return self.start_ms + len(self.pcm) * 500 / self.rate

    def offset(self, t_ms: float) -> int:
        return 2 * max(0, round((t_ms - self.start_ms) * self.rate / 1000))


class _Channel:
    def __init__(self, slack_ms: float = 0) -> None:
        self.runs: list[_Run] = []
        self._slack_ms = slack_ms

    @property
    def end_ms(self) -> float:
        return self.runs[-1].end_ms if self.runs else 0.0

    def add(self, t_ms: float, rate: int, pcm: bytes | bytearray) -> None:
        if not self.runs or self.runs[-1].rate != rate or t_ms > self.end_ms + self._slack_ms:
            self.runs.append(_Run(max(t_ms, self.end_ms), rate))
        self.runs[-1].pcm += pcm

    def cut(self, t_ms: float) -> None:
        while self.runs and self.runs[-1].start_ms >= t_ms:
            self.runs.pop()
        for run in self.runs[-1:]:
            del run.pcm[run.offset(t_ms) :]

    def between(self, start_ms: float, end_ms: float) -> Iterator[tuple[int, bytearray]]:
        for run in self.runs:
            if pcm := run.pcm[run.offset(start_ms) : run.offset(end_ms)]:
                yield run.rate, pcm


def write(sound: Sound, file: BinaryIO) -> None:
    with wave.open(file, "wb") as out:
        out.setparams((2, 2, sound.rate, 0, "NONE", ""))
        out.writeframes(sound.samples)


def stereo(source: Source, scan: Scan, rate: int = RATE) -> Sound:
    """A scan keeps no audio, so this reads its source again."""
    tapes = _Tapes(scan.timeline.start_ms if scan.timeline.timed else None)
    for event in source.events():
        tapes.take(event)
    if not (tapes.caller.runs or tapes.line.runs or tapes.model):
        raise NoAudio(f"{source.path}: {_why_silent(source)}")
    heard, basis = tapes.heard(scan)
    length_ms = max(tapes.caller.end_ms, heard.end_ms)
    if length_ms > LONGEST_HOURS * 3_600_000:
        raise NoAudio(f"{source.path}: its audio runs over {LONGEST_HOURS} hours")
    both = array("h", [0]) * (2 * (math.ceil(length_ms * rate / 1000) + 1))
    last = 0
    for side, channel in enumerate((tapes.caller, heard)):
        for run in channel.runs:
            samples, at = _resampled(run, rate), 2 * int(run.start_ms * rate / 1000)
            both[at + side : at + 2 * len(samples) : 2] = samples
            last = max(last, at + 2 * len(samples))
    del both[last:]
    return Sound(both, rate, basis)


class _Tapes:
    """All the audio in a trace."""

    def __init__(self, zero_ms: float | None) -> None:
        self.caller, self.line = _Channel(_JITTER_MS), _Channel()
        self.model = defaultdict[int | None, _Channel](_Channel)  # by connection, with no gaps
        self._zero_ms, self._now = zero_ms, 0.0

    def take(self, event: Event) -> None:
        zero_ms = self._zero_ms
        if zero_ms is None:
            self._now = max(self.caller.end_ms, self.line.end_ms)
        elif event.t_ms is not None:
            self._now = event.t_ms - zero_ms
        for rate, pcm in _pcm(event):
            if event.dir == "client":
                self.caller.add(self._now, rate, pcm)
            elif zero_ms is None:
                self.line.add(self._now, rate, pcm)
            else:
                self.model[event.conn].add(0, rate, pcm)
        for part in event.parts if zero_ms is not None else ():
            if isinstance(part, p.CallerPlayback):
                for after_ms, rate, pcm in _played(event):
                    self.line.add(self._now - part.ago_ms + after_ms, rate, pcm)
            elif isinstance(part, p.CallerPart) and empties_the_player(part):
                self.line.cut(self._now - part.ago_ms)

    def heard(self, scan: Scan) -> tuple[_Channel, Basis]:
        if self._zero_ms is None:
            return self.line, Basis.UNTIMED
        if self.line.runs:
            return self.line, Basis.RECORDED
        hearing, channel = scan.timeline.caller.hearing, _Channel(_ROUNDING_MS)
        for piece in hearing.pieces():
            for rate, pcm in self.model[piece.conn].between(piece.from_ms, piece.to_ms):
                played_at = rate if piece.speed == 1 else max(100, round(rate * piece.speed, -2))
                channel.add(piece.start_ms - self._zero_ms, int(played_at), pcm)
        return channel, Basis.REBUILT if hearing.known else Basis.ESTIMATED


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


def _played(event: Event) -> Iterator[tuple[float, int, bytes]]:
    """What a `caller_playback` kept, as PCM: each stretch with its delay and its rate."""
    body, at = event.body, 0
    data, encoding = audio.decode(body.get("data")), str(body.get("encoding"))
    if not (data and encoding in ENCODINGS):
        return
    width = ENCODINGS[encoding].width
    rate = (count(body.get("byte_rate")) or 0) // width
    for after_ms, size in zip(items(body.get("after")), items(body.get("bytes")), strict=False):
        start, at = at, at + (count(size) or 0)
        whole = data[start - start % width : min(at, len(data)) // width * width]
        if rate >= _LOWEST_RATE:
            yield number(after_ms) or 0, rate, _as_pcm(whole, encoding)


def _as_pcm(data: bytes, encoding: str) -> bytes:
    if encoding == "pcm16":
        return data
    if encoding == "pcm16be":
        samples = (one for (one,) in struct.iter_unpack(">h", data))
    elif encoding == "float32":
        samples = (round(32767 * max(-1, min(1, f))) for (f,) in struct.iter_unpack("<f", data))
    else:
        samples = (one for one in map(_LAWS[encoding].__getitem__, data))
    return struct.pack(f"<{len(data) // ENCODINGS[encoding].width}h", *samples)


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
