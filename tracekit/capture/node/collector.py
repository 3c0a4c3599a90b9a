"""Takes the copies that Node processes send, and records them. channel.cjs is the other end."""

import asyncio
import json
import struct
from contextlib import suppress
from pathlib import Path
from typing import Self

from tracekit.capture.proxy.recorder import Recorder
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.warn_once import cause, warn

_HEAD = struct.Struct(">cI")


class Collector:
    """`async with Collector(address, options)`. The address is a path in a private folder."""

    def __init__(self, address: Path, options: Options) -> None:
        self.address, self._options = address, options
        self.clients_stopping = asyncio.Event()
        self._listener: asyncio.Server | None = None
        self._channels: set[asyncio.Task[None]] = set()

    @property
    def node_started(self) -> bool:
        return self.address.with_name(f"{self.address.name}.started").exists()

    async def __aenter__(self) -> Self:
        try:
            self._listener = await asyncio.start_unix_server(self._accepted, self.address)
        except OSError as error:
            warn(f"Node cannot be recorded ({error.strerror or error})")
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._listener:
            self._listener.close()
        for channel in self._channels:
            channel.cancel()
        await asyncio.gather(*self._channels, return_exceptions=True)
        await asyncio.to_thread(writer.flush, seconds=30)

    async def finished(self, seconds: float) -> None:
        """Give the open channels this long to end by themselves."""
        if self._channels:
            await asyncio.wait(self._channels, timeout=seconds)

    def _accepted(self, reader: asyncio.StreamReader, end: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._record(reader))
        self._channels.add(task)
        task.add_done_callback(self._channels.discard)
        task.add_done_callback(lambda _: end.close())

    async def _record(self, reader: asyncio.StreamReader) -> None:
        recorder = None
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                handshake = json.loads((await _next(reader))[1])
                recorder = Recorder(self._options, handshake["target"], handshake["headers"])
                recorder.told_to_stop = self.clients_stopping.is_set
                while True:
                    _report(recorder, *await _next(reader))
            if recorder and recorder.buffer:
                recorder.process_gone()
        except Exception as error:  # asyncio would log it whole, and it may quote the call
            warn(f"a Node call could not be recorded ({cause(error)})")
        finally:
            if recorder:
                recorder.end()


async def _next(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    letter, size = _HEAD.unpack(await reader.readexactly(_HEAD.size))
    return letter, await reader.readexactly(size)


def _report(recorder: Recorder, letter: bytes, data: bytes) -> None:
    match letter:
        case b"S":
            recorder.server(data)
        case b"C":
            recorder.client(data)
        case b"O":
            recorder.opened()
        case b"X":
            recorder.closed(**json.loads(data))
        case b"G":
            recorder.lost("tracekit did not keep up with the app, and stopped recording this call")
