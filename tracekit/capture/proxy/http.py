"""One side of an HTTP/1.1 connection: h11 on a pair of streams."""

from asyncio import StreamReader, StreamWriter, get_running_loop
from contextlib import suppress

import h11

CHUNK = 64 * 1024


class Side:
    def __init__(
        self, role: type[h11.CLIENT | h11.SERVER], reader: StreamReader, writer: StreamWriter
    ) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=CHUNK)
        self.reader, self.writer = reader, writer
        writer.transport.set_write_buffer_limits(CHUNK)

    async def receive(self) -> h11.Event:
        while not isinstance(event := self.http.next_event(), h11.Event):
            await self.fill()
        return event

    async def fill(self) -> bool:
        """False once the other end has hung up."""
        data = await self.reader.read(CHUNK)
        self.http.receive_data(data)
        return bool(data)

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            self.writer.write(data)
            await self.writer.drain()

    async def answer(self, status: int, text: str) -> None:
        """The proxy's own reply, after which the connection closes."""
        body = f"tracekit: {text}\n".encode()
        headers = {"Content-Type": "text/plain", "Content-Length": str(len(body))}
        head = h11.Response(status_code=status, headers=[*headers.items(), ("Connection", "close")])
        for event in (head, h11.Data(body), h11.EndOfMessage()):
            await self.send(event)

    async def close(self, seconds: float) -> None:
        """A polite close waits for the other end, and a silent one would keep the socket open."""
        if not self.writer.is_closing():
            self.writer.close()
        overdue = get_running_loop().call_later(seconds, self.writer.transport.abort)
        with suppress(OSError):
            await self.writer.wait_closed()
        overdue.cancel()

    def reuse(self) -> bool:
        """Get ready for another request, if the last one allows it."""
        if self.http.our_state is h11.DONE and self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return self.http.our_state is h11.IDLE
