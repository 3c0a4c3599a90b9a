"""The microphone and the speaker of this machine, as the line of whichever call is in progress.

Apps open and close streams as they go, so closing one is no hang-up. With two calls at once,
nothing says whose the sound is, and neither gets it.
"""

from collections.abc import Iterator
from typing import Any

from tracekit.capture.caller.line import Line
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.tap import open_taps
from tracekit.capture.recorder.warn_once import harmless
from tracekit.protocol.audio import MIC_RATE, MODEL_RATE
from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.caller.dialects import device


class SoundCard:
    def __init__(self) -> None:
        self.line: Line | None = None  # once an audio library has been imported
        self._open: dict[Stream, None] = {}

    def plug_in(self) -> None:
        self.line = self.line or Line(is_socket=False)

    @harmless
    def joins(self, buffer: TraceBuffer) -> None:
        """A connection that no socket's handler made is about to open in this trace."""
        if line := self.line:
            with writer.current.lock:
                if any(other is not buffer for other in open_taps):
                    line.stop_listening()
                elif buffer.caller is None or buffer.caller() is line:
                    line.listen(buffer)

    def opened(self, stream: "Stream") -> None:
        self._open[stream] = None
        self._recode()

    def closed(self, stream: "Stream") -> None:
        self._open.pop(stream, None)
        self._recode()

    def _recode(self) -> None:
        """Each way, the stream that was opened first says how audio is coded."""
        if self.line and (streams := [*self._open]):
            was = self.line.dialect
            mic = _first(one.mic for one in streams) or (was and was.mic)
            speaker = _first(one.speaker for one in streams) or (was and was.speaker)
            self.line.speaks(
                device(mic or Coding("pcm16", MIC_RATE), speaker or Coding("pcm16", MODEL_RATE))
            )


def _first(codings: Iterator[Coding | None]) -> Coding | None:
    return next(filter(None, codings), None)


card = SoundCard()


class Stream:
    """One stream of an audio library. No method raises."""

    mic: Coding | None = None
    speaker: Coding | None = None

    @harmless
    def opened(self, mic: Coding | None, speaker: Coding | None) -> None:
        """None for a way in which it carries no audio, or none that can be read."""
        self.mic, self.speaker = mic, speaker
        card.opened(self)

    @harmless
    def read(self, samples: Any) -> None:
        line = card.line
        if line and line.dialect and self.mic == line.dialect.mic and samples is not None:
            line.received(_copy(samples))

    @harmless
    def written(self, samples: Any) -> None:
        line = card.line
        if line and line.dialect and self.speaker == line.dialect.speaker and samples is not None:
            line.sending(_copy(samples))

    @harmless
    def aborted(self) -> None:
        """What it had not yet played is thrown away."""
        if card.line and self.speaker:
            card.line.flushed()

    @harmless
    def closed(self) -> None:
        card.closed(self)


def coding(encoding: str | None, rate: float, channels: int) -> Coding | None:
    return Coding(encoding, round(rate) * channels) if encoding else None


def _copy(samples: Any) -> bytes:
    """The library reuses its buffers."""
    return samples if type(samples) is bytes else memoryview(samples).tobytes()
