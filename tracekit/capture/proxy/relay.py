"""Copying a WebSocket's bytes both ways. Nothing is read from one end while the other is full."""

import asyncio
from contextlib import suppress
from functools import partial

from websockets.frames import Close, CloseCode, Frame, Opcode

from tracekit.capture.proxy.frames import Scanner
from tracekit.capture.proxy.http import CHUNK, Side
from tracekit.capture.proxy.recorder import Recorder

# Seconds for one end to finish once the other has hung up. A client may have audio left to read.
CLIENT_GRACE, SERVER_GRACE = 10.0, 1.0
_STOPPED = Close(CloseCode.GOING_AWAY, "the tracekit proxy was stopped")


async def relay(client: Side, server: Side, recorder: Recorder) -> None:
    """Cancel it to stop the proxy: both ends then get a proper close."""
    directions = [
        _Direction("client", client, server, recorder),
        _Direction("server", server, client, recorder),
    ]
    up, down = tasks = [asyncio.create_task(direction.copy()) for direction in directions]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(tasks, timeout=SERVER_GRACE if up.done() else CLIENT_GRACE)
    except asyncio.CancelledError:
        recorder.closed("client", int(_STOPPED.code), _STOPPED.reason)
        for direction in directions:
            direction.stop()
        # Hanging up on unread bytes would send a reset, which can overtake the close frame.
        await asyncio.wait([direction.ended for direction in directions], timeout=SERVER_GRACE)
        raise
    finally:
        up.cancel()
        down.cancel()


class _Direction:
    def __init__(self, side: str, source: Side, destination: Side, recorder: Recorder) -> None:
        self.ended = asyncio.get_running_loop().create_future()  # the source closed, or hung up
        self._side, self._source, self._writer = side, source, destination.writer
        self._recorder = recorder
        self._record = recorder.client if side == "client" else recorder.server
        self._scanner = Scanner(self._message, partial(recorder.oversized, side), self._closed)
        self._stopped = False

    async def copy(self) -> None:
        data, _ = self._source.http.trailing_data
        with suppress(OSError):
            while data or (data := await self._source.reader.read(CHUNK)):
                await self._write(self._scanner.feed(data))
                data = b""
        self._recorder.hung_up(self._side)
        self._end()
        await self._write(self._scanner.rest())
        if self._writer.can_write_eof():
            with suppress(OSError):
                self._writer.write_eof()
        elif not self._writer.is_closing():
            self._writer.close()

    def stop(self) -> None:
        """Send a close in the source's place, and forward nothing more."""
        self._stopped = True
        if not (self.ended.done() or self._scanner.in_frame or self._writer.is_closing()):
            frame = Frame(Opcode.CLOSE, _STOPPED.serialize())
            self._writer.write(frame.serialize(mask=self._side == "client"))

    def _message(self, payload: bytes) -> bool:
        return not self._stopped and self._record(payload) is not False

    def _closed(self, code: int, reason: str) -> None:
        self._recorder.closed(self._side, code, reason)
        self._end()

    def _end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    async def _write(self, data: bytes) -> None:
        """A dead end does not stop the reading: a reset could cost the other its close frame."""
        if data and not (self._stopped or self._writer.is_closing()):
            self._writer.write(data)
            with suppress(OSError):
                await self._writer.drain()
