"""A websockets connection that reports to a tap and otherwise behaves as it always did.

`process_event` sees a frame arrive and `recv` sees the app take it. Neither buffers anything, so
back-pressure is unchanged. These are not public hooks: CI runs them on old and new releases, and
each passes on whatever arguments it gets.
"""

from contextvars import ContextVar
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.frames import Frame, Opcode
from websockets.protocol import State

from tracekit.capture.places import stack
from tracekit.capture.recorder.payloads import MEDIA_FRAMES
from tracekit.capture.recorder.tap import Tap
from tracekit.capture.recorder.warn_once import harmless, survive
from tracekit.capture.sdk.attempt import Attempt
from tracekit.protocol.frameworks import named_in
from tracekit.trace.handshake import credentials

HOOK = "create_connection"  # the argument of websockets' `connect` that takes a `Factory`
connecting: ContextVar[Attempt | None] = ContextVar("tracekit_connecting", default=None)

_MEDIA_BYTES = tuple(map(str.encode, MEDIA_FRAMES))
_TEXT, _BINARY, _OPEN = Opcode.TEXT, Opcode.BINARY, State.OPEN


class TappedConnection(ClientConnection):
    _attempt: Attempt
    _tap: Tap | None = None
    _fragments: tuple[bytes, ...] = ()

    def report_to(self, attempt: Attempt) -> None:
        self._attempt, attempt.has_socket = attempt, True

    def process_event(self, *args: Any, **kwargs: Any) -> Any:
        result = super().process_event(*args, **kwargs)
        try:
            event, tap = args[0], self._tap
            if tap is None or not isinstance(event, Frame):
                self._opened()
            elif event.fin and (event.opcode is _BINARY or event.opcode is _TEXT):
                tap.arrived(bytes(event.data))
            else:
                self._fragment_or_control(tap, event)
        except BaseException as error:
            survive(error, "recording a frame")
        return result

    def send(self, message: Any, *args: Any, **kwargs: Any) -> Any:
        """Not a coroutine of its own, which would cost more than the recording does."""
        try:
            if tap := self._tap:
                if self.protocol.state is not _OPEN:
                    tap.failed()
                elif (type(message) is str and message.startswith(MEDIA_FRAMES)) or (
                    type(message) is bytes and message.startswith(_MEDIA_BYTES)
                ):
                    tap.buffer.media(tap.conn, message)
                elif isinstance(message, (str, bytes)):
                    tap.sent(message, stack.here())
        except BaseException as error:
            survive(error, "recording a frame")
        return super().send(message, *args, **kwargs) if args or kwargs else super().send(message)

    async def recv(self, *args: Any, **kwargs: Any) -> Any:
        tap = self._tap
        if tap is None:
            return await super().recv(*args, **kwargs)
        try:
            tap.reading()
        except BaseException as error:
            survive(error, "recording a read")
        try:
            message = await super().recv(*args, **kwargs)
        except BaseException:
            tap.failed()
            raise
        try:
            tap.read()
        except BaseException as error:
            survive(error, "recording a read")
        return message

    async def close(self, *args: Any, **kwargs: Any) -> Any:
        self._closing(*args, **kwargs)
        try:
            return await super().close(*args, **kwargs)
        finally:
            self._gone()

    def connection_lost(self, *args: Any, **kwargs: Any) -> Any:
        self._note_close()
        return super().connection_lost(*args, **kwargs)

    def _fragment_or_control(self, tap: Tap, frame: Frame) -> None:
        if frame.opcode is Opcode.CLOSE:
            self._note_close()
        elif frame.opcode in (_TEXT, _BINARY, Opcode.CONT):
            self._fragments += (bytes(frame.data),)
            if frame.fin:
                whole, self._fragments = b"".join(self._fragments), ()
                tap.arrived(whole)

    def _opened(self) -> None:
        if self._tap or self.protocol.handshake_exc or not self.request:
            return
        if tap := self._attempt.start(self.transport.get_extra_info("socket").fileno()):
            self._tap = tap
            headers = [*self.request.headers.raw_items()]
            kind, secrets = credentials(self.request.path, headers)
            for secret in secrets:
                tap.buffer.hide(secret)
            tap.buffer.signal(tap.conn, "client", "open", {"credential": kind, **named_in(headers)})

    @harmless
    def _closing(self, code: int = 1000, reason: str = "", *_: object, **__: object) -> None:
        if self._tap:
            self._tap.leaving()
            if self.state is _OPEN:
                where = self._attempt.raised_at or stack.here()
                self._tap.close("client", int(code), reason, where)

    @harmless
    def _gone(self) -> None:
        if self._tap:
            self._tap.gone(held_up=self.recv_messages.paused)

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


class Factory:
    """Makes the app's own kind of connection, tapped if a recorded connect asked for it."""

    def __init__(
        self, own: type[ClientConnection] | None, tapped: type[TappedConnection] = TappedConnection
    ) -> None:
        self.own = own
        self._tapped = tapped
        if own and own is not ClientConnection:
            # Beneath the app's class, so that the tap sees what really crosses the socket.
            self._tapped = type(own.__name__, (own, tapped), {})

    def __call__(self, *args: Any, **kwargs: Any) -> ClientConnection:
        attempt = connecting.get()
        if attempt is None:
            return (self.own or ClientConnection)(*args, **kwargs)
        connection = self._tapped(*args, **kwargs)
        connection.report_to(attempt)
        return connection
