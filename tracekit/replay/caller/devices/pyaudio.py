"""What an app uses of PyAudio."""

import time
from collections.abc import Callable
from typing import Any

from tracekit.replay.caller.devices import stream as streams

__version__ = "0.2.14"

paFloat32, paInt32, paInt24, paInt16, paInt8, paUInt8 = 1, 2, 4, 8, 16, 32
paContinue, paComplete, paAbort = 0, 1, 2
paInputUnderflow, paInputOverflow, paOutputUnderflow, paOutputOverflow = 1, 2, 4, 8
paInputOverflowed, paStreamIsStopped, paBadStreamPtr = -9981, -9983, -9988
paFramesPerBufferUnspecified = 0

_FORMATS = {
    paFloat32: ("float32", 4),
    paInt32: ("int32", 4),
    paInt24: ("int24", 3),
    paInt16: ("int16", 2),
    paInt8: ("int8", 1),
    paUInt8: ("uint8", 1),
}


def get_sample_size(format: int) -> int:
    return _FORMATS[format][1]


def get_format_from_width(width: int, unsigned: bool = True) -> int:
    return {1: paUInt8 if unsigned else paInt8, 2: paInt16, 3: paInt24, 4: paFloat32}[width]


class Stream:
    def __init__(
        self,
        rate: int,
        channels: int,
        format: int,
        input: bool = False,
        output: bool = False,
        input_device_index: int | None = None,
        output_device_index: int | None = None,
        frames_per_buffer: int = paFramesPerBufferUnspecified,
        start: bool = True,
        *_: Any,
        stream_callback: Callable[..., tuple[Any, int]] | None = None,
        **__: Any,
    ) -> None:
        if not (input or output):
            raise ValueError("Must specify an input or output stream.")
        form = streams.format_of(_FORMATS[format][0], rate, channels)

        def callback(heard: bytes | None, frames: int) -> tuple[bytes | None, bool]:
            assert stream_callback
            names = "input_buffer_adc_time", "current_time", "output_buffer_dac_time"
            data, flag = stream_callback(heard, frames, dict.fromkeys(names, time.monotonic()), 0)
            data = None if data is None else bytes(data)
            # PyAudio takes a short buffer for the last one.
            short = output and len(data or b"") < frames * form.frame_size
            return data, flag == paContinue and not short

        sides = form if input else None, form if output else None
        self._stream = streams.Stream(*sides, frames_per_buffer, stream_callback and callback)
        self._closed = False
        if start:
            self.start_stream()

    def start_stream(self) -> None:
        self._open().start()

    def stop_stream(self) -> None:
        self._stream.stop(discard=False)

    def close(self) -> None:
        self._closed = True
        self._stream.stop(discard=True)

    def is_active(self) -> bool:
        return self._open().active

    def is_stopped(self) -> bool:
        return not self._open().active

    def read(self, num_frames: int, exception_on_overflow: bool = True) -> bytes:
        if not self._stream.microphone:
            raise OSError("Not input stream")
        return self._running().read(num_frames)

    def write(
        self, frames: Any, num_frames: int | None = None, exception_on_underflow: bool = False
    ) -> None:
        if not (form := self._stream.speaker):
            raise OSError("Not output stream")
        self._running().write(bytes(frames)[: num_frames and num_frames * form.frame_size])

    def get_read_available(self) -> int:
        return self._open().readable

    def get_write_available(self) -> int:
        return int(self._open().rate * streams.LATENCY)

    def get_input_latency(self) -> float:
        return streams.LATENCY

    get_output_latency = get_input_latency

    def get_time(self) -> float:
        return time.monotonic()

    def _open(self) -> streams.Stream:
        if self._closed:
            raise OSError(paBadStreamPtr, "Stream closed")
        return self._stream

    def _running(self) -> streams.Stream:
        if not self._open().active:
            raise OSError(paStreamIsStopped, "Stream is stopped")
        return self._stream


class PyAudio:
    Stream = Stream
    get_sample_size = staticmethod(get_sample_size)
    get_format_from_width = staticmethod(get_format_from_width)

    def __init__(self) -> None:
        self._streams: list[Any] = []

    def open(self, *args: Any, **kwargs: Any) -> Any:
        self._streams.append(opened := Stream(*args, **kwargs))
        return opened

    def close(self, stream: Any) -> None:
        stream.close()

    def terminate(self) -> None:
        while self._streams:
            self._streams.pop().close()

    def is_format_supported(self, *_: Any, **__: Any) -> bool:
        return True

    def get_device_count(self) -> int:
        return 1

    get_host_api_count = get_device_count

    def get_device_info_by_index(self, *_: int) -> dict[str, Any]:
        latencies = (f"default{a}{b}Latency" for a in ("Low", "High") for b in ("Input", "Output"))
        return {
            "index": 0,
            "name": streams.NAME,
            "hostApi": 0,
            "maxInputChannels": 2,
            "maxOutputChannels": 2,
            "defaultSampleRate": 48000.0,
            **dict.fromkeys(latencies, streams.LATENCY),
        }

    get_default_input_device_info = get_default_output_device_info = get_device_info_by_index
    get_device_info_by_host_api_device_index = get_device_info_by_index

    def get_host_api_info_by_index(self, *_: int) -> dict[str, Any]:
        devices = {"deviceCount": 1, "defaultInputDevice": 0, "defaultOutputDevice": 0}
        return {"index": 0, "name": streams.NAME, **devices}

    get_default_host_api_info = get_host_api_info_by_index
