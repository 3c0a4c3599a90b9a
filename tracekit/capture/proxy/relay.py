"""Copying a WebSocket's bytes both ways. Nothing is read from one end while the other is full."""

import asyncio
from contextlib import suppress
from functools import partial

from tracekit.capture.proxy.call import Call
from tracekit.capture.proxy.frames import Scanner
from tracekit.capture.proxy.http import CHUNK, Side

_LINGER = 10.0  # seconds for one end to finish once the other has hung up


async def relay(client: Side, server: Side, call: Call) -> None:
    pumps = [
        asyncio.create_task(_pump("client", client, server, call)),
        asyncio.create_task(_pump("server", server, client, call)),
    ]
    try:
        await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(pumps, timeout=_LINGER)
    finally:
        for pump in pumps:
            pump.cancel()


async def _pump(side: str, source: Side, destination: Side, call: Call) -> None:
    record = call.client if side == "client" else call.server
    scanner = Scanner(
        lambda payload: record(payload) is not False,
        partial(call.oversized, side),
        partial(call.closed, side),
    )
    data, _ = source.http.trailing_data
    with suppress(OSError):
        while data or (data := await source.reader.read(CHUNK)):
            await _write(destination.writer, scanner.feed(data))
            data = b""
    call.hung_up(side)
    await _write(destination.writer, scanner.rest())
    if destination.writer.can_write_eof():
        with suppress(OSError):
            destination.writer.write_eof()
    elif not destination.writer.is_closing():
        destination.writer.close()


async def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    """A dead end does not stop the reading: a reset could cost the other its close frame."""
    if data and not writer.is_closing():
        writer.write(data)
        with suppress(OSError):
            await writer.drain()
