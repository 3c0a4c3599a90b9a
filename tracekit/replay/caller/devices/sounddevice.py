"""What an app uses of sounddevice. As there, only the streams that are not raw need numpy."""

import time
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any, ClassVar, Self

from tracekit.replay.caller.devices import stream as streams
from tracekit.replay.caller.devices.card import CARD, Format

__version__ = "0.5.1"

_RATE = 48000.0
default = SimpleNamespace(
    device=[0, 0], hostapi=0, samplerate=None, channels=None, dtype="float32", blocksize=0
)


class PortAudioError(Exception):
    pass


class CallbackStop(Exception):
    pass


class CallbackAbort(Exception):
    pass


class CallbackFlags:
    input_underflow = input_overflow = output_underflow = output_overflow = False

    def __bool__(self) -> bool:
        return False


class DeviceList(tuple[dict[str, Any], ...]):
    pass


def query_devices(device: object = None, kind: str | None = None) -> Any:
    latencies = (f"default_{a}_{b}_latency" for a in ("low", "high") for b in ("input", "output"))
    card = {
        "index": 0,
        "name": streams.NAME,
        "hostapi": 0,
        "max_input_channels": 2,
        "max_output_channels": 2,
        "default_samplerate": _RATE,
        **dict.fromkeys(latencies, streams.LATENCY),
    }
    return DeviceList([card]) if device is None and kind is None else card


def query_hostapis(index: int | None = None) -> Any:
    defaults = {"default_input_device": 0, "default_output_device": 0}
    api = {"name": streams.NAME, "devices": [0], **defaults}
    return (api,) if index is None else api


def check_input_settings(*_: Any, **__: Any) -> None:
    """Any will do."""


check_output_settings = check_input_settings


def sleep(msec: float) -> None:
    CARD.sleep(msec / 1000)


def _side(value: Any, index: int) -> Any:
    """A setting is one value, or one for input and one for output."""
    return value[index] if isinstance(value, list | tuple) else value


class _Stream:
    _sides: ClassVar[tuple[bool, bool]]
    _raw: ClassVar[bool] = False
    latency = streams.LATENCY

    def __init__(
        self,
        samplerate: float | None = None,
        blocksize: int | None = None,
        device: Any = None,
        channels: Any = None,
        dtype: Any = None,
        latency: Any = None,
        extra_settings: Any = None,
        callback: Callable[..., None] | None = None,
        finished_callback: Callable[[], object] | None = None,
        **_: Any,
    ) -> None:
        self.samplerate = float(samplerate or default.samplerate or _RATE)
        self.blocksize, self.device = blocksize or default.blocksize, device or 0
        self.channels, self.dtype = channels or default.channels or 2, dtype or default.dtype
        self.closed, self._callback = False, callback
        microphone, speaker = (self._format(n) if self._sides[n] else None for n in (0, 1))
        self._stream = streams.Stream(
            microphone, speaker, self.blocksize, callback and self._call_back, finished_callback
        )

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.close()

    @property
    def active(self) -> bool:
        return self._stream.active

    @property
    def stopped(self) -> bool:
        return not self._stream.active

    @property
    def time(self) -> float:
        return time.monotonic()

    @property
    def read_available(self) -> int:
        return self._stream.readable

    @property
    def write_available(self) -> int:
        return int(self.samplerate * self.latency)

    def start(self) -> None:
        if self.closed:
            raise PortAudioError("Error starting stream: Invalid stream pointer")
        self._stream.start()

    def stop(self, ignore_errors: bool = True) -> None:
        self._stream.stop(discard=False)

    def abort(self, ignore_errors: bool = True) -> None:
        self._stream.stop(discard=True)

    def close(self, ignore_errors: bool = True) -> None:
        self.closed = True
        self.abort()

    def read(self, frames: int) -> tuple[Any, bool]:
        if not (self.active and self._stream.microphone):
            raise PortAudioError("Stream is stopped, or is not an input stream")
        return self._buffer(self._stream.read(frames), self._stream.microphone), False

    def write(self, data: Any) -> bool:
        if not (self.active and (form := self._stream.speaker)):
            raise PortAudioError("Stream is stopped, or is not an output stream")
        if not self._raw and (data := import_module("numpy").asarray(data)).dtype != form.dtype:
            raise TypeError(f"dtype mismatch: {data.dtype.name!r} vs {form.dtype!r}")
        self._stream.write(memoryview(data).tobytes())
        return False

    def _format(self, side: int) -> Format:
        dtype = _side(self.dtype, side)
        name = dtype if isinstance(dtype, str) else import_module("numpy").dtype(dtype).name
        return streams.format_of(name, self.samplerate, _side(self.channels, side))

    def _buffer(self, data: bytes, form: Format) -> Any:
        if self._raw:
            return memoryview(bytearray(data))
        samples = import_module("numpy").frombuffer(bytearray(data), form.dtype)
        return samples.reshape(-1, form.channels)

    def _call_back(self, heard: bytes | None, frames: int) -> tuple[bytes | None, bool]:
        assert self._callback
        microphone, speaker = self._stream.microphone, self._stream.speaker
        buffers = [self._buffer(heard or b"", microphone)] if microphone else []
        buffers += [self._buffer(bytes(frames * speaker.frame_size), speaker)] if speaker else []
        names = "inputBufferAdcTime", "currentTime", "outputBufferDacTime"
        times, goes_on = SimpleNamespace(**dict.fromkeys(names, self.time)), True
        try:
            self._callback(*buffers, frames, times, CallbackFlags())
        except (CallbackStop, CallbackAbort):
            goes_on = False
        return buffers[-1].tobytes() if speaker else None, goes_on


class InputStream(_Stream):
    _sides = True, False


class OutputStream(_Stream):
    _sides = False, True


class Stream(_Stream):
    _sides = True, True


class RawInputStream(InputStream):
    _raw = True


class RawOutputStream(OutputStream):
    _raw = True


class RawStream(Stream):
    _raw = True


_playing: list[streams.Stream] = []


def play(data: Any, samplerate: float | None = None, *, blocking: bool = False, **_: Any) -> None:
    """It stops whatever an earlier call is still playing."""
    stop()
    samples = import_module("numpy").asarray(data)
    samples = samples.astype("float32") if samples.dtype == "float64" else samples
    rate, channels = samplerate or default.samplerate or _RATE, (*samples.shape, 1)[1]
    _playing.append(streams.Stream(None, streams.format_of(samples.dtype.name, rate, channels)))
    _playing[-1].start()
    _playing[-1].queue(samples.tobytes())
    if blocking:
        wait()


def rec(
    frames: int, samplerate: float | None = None, channels: Any = None, dtype: Any = None, **_: Any
) -> Any:
    """It returns when the recording is complete, so `wait` has nothing left to wait for."""
    with InputStream(samplerate, channels=channels, dtype=dtype) as stream:
        return stream.read(frames)[0]


def wait(ignore_errors: bool = True) -> None:
    for stream in _playing[:]:
        stream.drain()


def stop(ignore_errors: bool = True) -> None:
    while _playing:
        _playing.pop().stop(discard=True)
