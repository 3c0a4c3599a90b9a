"""A websockets connection that reports to a tap and otherwise behaves as it always did.

`process_event` sees a frame arrive and `recv` sees the app take it. Neither buffers anything, so
back-pressure is unchanged. These are not public hooks: CI runs them on old and new releases.
"""

from collections.abc import Callable
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State

from tracekit.capture.recorder.warn_once import harmless
from tracekit.capture.sdk.handshake import credentials
from tracekit.capture.sdk.tap import Tap


class TappedConnection(ClientConnection):
    start_tap: Callable[[], Tap | None]
    _tap: Tap | None = None
    _fragments: tuple[bytes, ...] = ()

    def process_event(self, event: Any) -> None:
        super().process_event(event)
        self._observe(event)

    async def send(self, message: Any, *args: Any, **kwargs: Any) -> None:
        if self._tap:
            if self.protocol.state is not State.OPEN:
                self._tap.failed()
            elif isinstance(message, (str, bytes)):
                self._tap.sent(message)
        await super().send(message, *args, **kwargs)

    async def recv(self, *args: Any, **kwargs: Any) -> Any:
        tap = self._tap
        if tap is None:
            return await super().recv(*args, **kwargs)
        tap.reading()
        try:
            message = await super().recv(*args, **kwargs)
        except BaseException:
            tap.failed()
            raise
        tap.read()
        return message

    async def close(self, code: int = 1000, reason: str = "") -> None:
        if self._tap:
            self._tap.leaving()
            if self.state is State.OPEN:
                self._tap.close("client", int(code), reason)
        await super().close(code, reason)

    def connection_lost(self, exc: Exception | None) -> None:
        self._note_close()
        super().connection_lost(exc)

    @harmless
    def _observe(self, event: object) -> None:
        if not isinstance(event, Frame):
            self._opened()
        elif self._tap is None:
            return
        elif event.opcode in DATA_OPCODES:
            if not event.fin:
                self._fragments += (bytes(event.data),)
            elif self._fragments:
                self._tap.arrived(b"".join((*self._fragments, event.data)))
                self._fragments = ()
            else:
                self._tap.arrived(bytes(event.data))
        elif event.opcode is Opcode.CLOSE:
            self._note_close()

    def _opened(self) -> None:
        if self.protocol.handshake_exc is None and self.request and (tap := self.start_tap()):
            self._tap = tap
            kind, secrets = credentials(self.request.path, self.request.headers.raw_items())
            for secret in secrets:
                tap.buffer.hide(secret)
            tap.buffer.signal(tap.conn, "client", "open", {"credential": kind})
            tap.fileno = self.transport.get_extra_info("socket").fileno()

    @harmless
    def _note_close(self) -> None:
        received, sent = self.protocol.close_rcvd, self.protocol.close_sent
        if self._tap is None:
            return
        if sent and not self.protocol.close_rcvd_then_sent:
            self._tap.close("client", int(sent.code), sent.reason)
        elif received:
            self._tap.close("server", int(received.code), received.reason)
        else:
            self._tap.close("server", 1006, "")
