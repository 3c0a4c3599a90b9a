"""A caller whom a framework reaches by its own means, such as WebRTC. Its adapter reports here."""

from typing import Any, Literal
from weakref import WeakKeyDictionary

from tracekit.capture.caller.line import Line
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.warn_once import harmless
from tracekit.protocol.audio import MIC_RATE, MODEL_RATE
from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.caller.dialects import device

_rooms: "WeakKeyDictionary[TraceBuffer, Room]" = WeakKeyDictionary()


class Room:
    """Make it before the call connects. If the caller has a socket, that is recorded instead.

    Audio is 16-bit PCM. No method raises.
    """

    def __init__(self, buffer: TraceBuffer) -> None:
        self._line = Line(is_socket=False)
        self._mic, self._speaker = Coding("pcm16", MIC_RATE), Coding("pcm16", MODEL_RATE)
        self._has_joined = False
        _rooms[buffer] = self

    @harmless
    def heard(self, pcm: Any, rate: int, channels: int = 1) -> None:
        """From the caller, as the framework first has it."""
        if self._has_joined:
            self._recode(Coding("pcm16", rate * channels), self._speaker)
            self._line.received(bytes(pcm))

    @harmless
    def played(self, pcm: Any, rate: int, channels: int = 1) -> None:
        """To the caller, as the framework last has it."""
        if self._has_joined:
            self._recode(self._mic, Coding("pcm16", rate * channels))
            self._line.sending(bytes(pcm))

    def flushed(self) -> None:
        if self._line.dialect:
            self._line.flushed()

    def closed(self, by: Literal["caller", "app"]) -> None:
        self._line.closed(by)

    def _recode(self, mic: Coding, speaker: Coding) -> None:
        if self._line.dialect is None or (mic, speaker) != (self._mic, self._speaker):
            self._mic, self._speaker = mic, speaker
            self._line.speaks(device(mic, speaker))


@harmless
def joins(buffer: TraceBuffer) -> bool:
    """A connection is about to open in this trace. True if that gave the trace its room."""
    with writer.current.lock:
        if room := _rooms.pop(buffer, None):
            room._has_joined = True
            room._line.listen(buffer)
    return room is not None
