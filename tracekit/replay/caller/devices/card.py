"""The sound card. The app uses it from any thread, and the caller from its event loop."""

import asyncio
import threading
import time
from array import array
from contextlib import suppress
from typing import NamedTuple

from tracekit.protocol.audio import MIC_RATE, MODEL_RATE
from tracekit.protocol.caller.dialects import DEVICE_READY

SAMPLE_TYPES = {"int16": ("h", 1), "int32": ("i", 65536), "float32": ("f", 1 / 32768)}
_UNREAD_BYTES = 20 * MIC_RATE  # ten seconds, which is more than a real card would keep


class Format(NamedTuple):
    dtype: str
    rate: int
    channels: int

    @property
    def sample_size(self) -> int:
        return array(SAMPLE_TYPES[self.dtype][0]).itemsize

    @property
    def frame_size(self) -> int:
        return self.sample_size * self.channels


_MIC, _SPEAKER = Format("int16", MIC_RATE, 1), Format("int16", MODEL_RATE, 1)


def convert(data: bytes, source: Format, target: Format) -> bytes:
    """By the nearest sample of the first channel, which is enough for following it."""
    if source == target:
        return data
    (code, scale), (new_code, new_scale) = SAMPLE_TYPES[source.dtype], SAMPLE_TYPES[target.dtype]
    samples = array(code, data[: len(data) - len(data) % source.frame_size])[:: source.channels]
    count = round(len(samples) * target.rate / source.rate)
    picked = (samples[n * len(samples) // count] / scale for n in range(count))
    scaled = [max(-32768, min(32767, one)) * new_scale for one in picked]
    values = scaled if new_code == "f" else map(int, scaled)
    return array(new_code, [one for one in values for _ in range(target.channels)]).tobytes()


class Card:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: Line | None = None
        self._microphones: dict[int, tuple[Format, bytearray]] = {}  # by stream
        self._sleepers: set[threading.Event] = set()
        self._streams = 0

    @property
    def has_caller(self) -> bool:
        return self._line is not None

    # For the caller

    async def plug_in(self) -> "Line":
        """Returns once the app has a stream running. Close the line, or cancel, to unplug."""
        self._line = line = Line(self)
        try:
            if self._microphones:
                line.to_caller(DEVICE_READY)
            if not self._streams:
                await line.in_use.wait()
        except asyncio.CancelledError:
            self.unplug(line)
            raise
        return line

    def unplug(self, line: "Line") -> None:
        with self._lock:
            if self._line is line:
                self._line = None
                for sleeper in self._sleepers:
                    sleeper.set()

    def record(self, pcm: bytes) -> None:
        with self._lock:
            for form, unread in self._microphones.values():
                if len(unread) < _UNREAD_BYTES * form.frame_size * form.rate // (2 * MIC_RATE):
                    unread += convert(pcm, _MIC, form)

    # For a stream

    def start(self, stream: object, microphone: Format | None) -> None:
        with self._lock:
            self._streams += 1
            if microphone:
                self._microphones[id(stream)] = microphone, bytearray()
        self._tell(DEVICE_READY if microphone else None)

    def stop(self, stream: object) -> None:
        with self._lock:
            self._streams -= 1
            self._microphones.pop(id(stream), None)

    def unread(self, stream: object) -> int:
        return len(self._microphones.get(id(stream), (None, b""))[1])

    def read(self, stream: object, size: int) -> bytes:
        """Silence makes up for what the microphone lacks."""
        with self._lock:
            _, unread = self._microphones.get(id(stream), (None, bytearray()))
            data = bytes(unread[:size])
            del unread[:size]
        return data.ljust(size, b"\0")

    def play(self, data: bytes, form: Format) -> None:
        if self._line and (pcm := convert(data, form, _SPEAKER)):
            self._tell(pcm)

    def flush(self) -> None:
        self._tell("flush")

    def sleep(self, seconds: float) -> None:
        """On a thread, the caller's loop ends the wait, so that the virtual clock can skip it."""
        woken = threading.Event()
        with self._lock:
            line = None if threading.current_thread() is threading.main_thread() else self._line
            if line:
                self._sleepers.add(woken)
        if line is None:
            time.sleep(max(0, seconds))
            return
        with suppress(RuntimeError):  # the loop has closed
            line.loop.call_soon_threadsafe(line.loop.call_later, seconds, woken.set)
            woken.wait()
        with self._lock:
            self._sleepers.discard(woken)

    def _tell(self, frame: str | bytes | None) -> None:
        if line := self._line:
            with suppress(RuntimeError):  # the loop has closed
                line.loop.call_soon_threadsafe(line.to_caller, frame)


class Line:
    """The card as a caller's socket."""

    def __init__(self, card: Card) -> None:
        self.loop, self.in_use = asyncio.get_running_loop(), asyncio.Event()
        self.transport = self
        self._card = card
        self._frames: asyncio.Queue[str | bytes] = asyncio.Queue()

    def to_caller(self, frame: str | bytes | None) -> None:
        self.in_use.set()
        if frame:
            self._frames.put_nowait(frame)

    async def send(self, message: str | bytes, /) -> None:
        if isinstance(message, bytes):
            self._card.record(message)

    async def recv(self) -> str | bytes:
        return await self._frames.get()

    async def close(self, code: int = 1000) -> None:
        self.abort()

    def abort(self) -> None:
        self._card.unplug(self)


CARD = Card()
