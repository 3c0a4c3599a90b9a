"""`wrap` and `instrument`: a tap on each socket that google-genai opens.

`AsyncLive.connect` sends the setup and reads the reply before it yields a session, so wrapping
the session would miss both, and every failed connect. Instead the connection class is passed to
websockets, through the keyword arguments that the SDK keeps for it.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import InvalidStatus, WebSocketException

from tracekit.capture.recorder import recording, writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.options import Options, choose
from tracekit.capture.recorder.warn_once import cause, harmless, warn
from tracekit.capture.sdk.socket import TappedConnection
from tracekit.capture.sdk.tap import Tap
from tracekit.protocol.profiles import model_name
from tracekit.settings import StrPath

_Client = TypeVar("_Client")
_OPTIONS = "_tracekit_options"
_connecting: ContextVar["_Attempt | None"] = ContextVar("tracekit_connecting", default=None)


def wrap(
    client: _Client,
    dir: StrPath | None = None,
    *,
    content: str | None = None,
    keep: Iterable[str] | None = None,
    seal_to: StrPath | None = None,
) -> _Client:
    """Record every Live session of this `genai.Client`, and return the same client."""
    options = choose(dir, content, keep, seal_to)
    try:
        asynchronous: Any = getattr(client, "aio", client)
        live = asynchronous.live
        if _OPTIONS not in vars(live):
            connect = live.connect
            live.connect = wraps(connect)(lambda *a, **k: _recorded(live, connect, a, k))
        setattr(live, _OPTIONS, options)
    except Exception as error:
        _cannot_tap(cause(error))
    return client


def instrument(
    dir: StrPath | None = None,
    *,
    content: str | None = None,
    keep: Iterable[str] | None = None,
    seal_to: StrPath | None = None,
) -> None:
    """Record every `genai.Client` in this process, including those that already exist."""
    instrument_with(choose(dir, content, keep, seal_to))


def instrument_with(options: Options) -> None:
    try:
        from google.genai.live import AsyncLive

        if _OPTIONS not in vars(AsyncLive):
            connect = AsyncLive.connect

            @wraps(connect)
            def recorded(live: Any, *args: Any, **kwargs: Any) -> Any:
                return _recorded(live, connect.__get__(live), args, kwargs)

            AsyncLive.connect = recorded  # type: ignore[method-assign, assignment]
        setattr(AsyncLive, _OPTIONS, options)
    except Exception as error:
        _cannot_tap(cause(error))


def _cannot_tap(why: str) -> None:
    message = f"cannot tap this google-genai client ({why}), so its calls are not recorded"
    warn(f"{message}; upgrade tracekit, or use `tracekit record --proxy`", "tap")


def _recorded(live: Any, connect: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    inner = connect(*args, **kwargs)
    return _session(inner, _Attempt(getattr(live, _OPTIONS), kwargs)) if _install(live) else inner


def _install(live: Any) -> bool:
    try:
        arguments = live._api_client._websocket_ssl_ctx
        own = arguments.get("create_connection") or ClientConnection
        if not isinstance(own, _Factory):
            arguments["create_connection"] = _Factory(own)
    except Exception as error:
        _cannot_tap(cause(error))
        return False
    return True


class _Factory:
    """Makes the app's own kind of connection, tapped if a recorded connect asked for it."""

    def __init__(self, own: type[ClientConnection]) -> None:
        self._own, self._tapped = own, _tapped(own)

    def __call__(self, *args: Any, **kwargs: Any) -> ClientConnection:
        attempt = _connecting.get()
        if attempt is None:
            return self._own(*args, **kwargs)
        connection = self._tapped(*args, **kwargs)
        connection.start_tap = attempt.start
        return connection


def _tapped(own: type[ClientConnection]) -> type[TappedConnection]:
    # Beneath the app's class, so that the tap sees what really crosses the socket.
    if own is ClientConnection:
        return TappedConnection
    return type(own.__name__, (own, TappedConnection), {})


class _Attempt:
    """One call of `connect`. It gets a trace only once it has reached for the network."""

    def __init__(self, options: Options, kwargs: dict[str, Any]) -> None:
        self.tap: Tap | None = None
        self.conversation: recording.Conversation | None = None
        self._options, self._kwargs = options, kwargs

    @harmless
    def start(self) -> Tap:
        if self.tap is None:
            buffer, inside = self._buffer(), self.conversation
            version = getattr(sys.modules.get("google.genai"), "__version__", "unknown")
            model = model_name(str(self._kwargs.get("model")))
            buffer.bind(self._options, "tap", model, f"google-genai {version}")
            self.tap = Tap(buffer, inside.watch_for if inside else lambda _: None)
            if inside and buffer is inside.buffer:
                inside.joined_by(self.tap)
        return self.tap

    def _buffer(self) -> TraceBuffer:
        resumed = TraceBuffer.resumed_by(self._handle(), self._options)
        if self.conversation is None:
            return resumed or TraceBuffer()
        buffer = self.conversation.buffer
        if buffer.options is None and resumed and buffer.header.parent is None:
            buffer.header = replace(buffer.header, parent=resumed.header.trace_id)
        if buffer.options in (None, self._options):
            return buffer
        # This client was promised another folder or content level.
        return resumed or TraceBuffer(buffer.header.tags, buffer.header.trace_id)

    def _handle(self) -> str | None:
        found: Any = self._kwargs.get("config")
        for names in (("session_resumption", "sessionResumption"), ("handle",)):
            if isinstance(found, dict):
                found = next((found[name] for name in names if name in found), None)
            else:
                found = getattr(found, names[0], None)
        return found if isinstance(found, str) else None

    @harmless
    def failed(self, error: Exception) -> None:
        if self.tap is None and isinstance(error, OSError | WebSocketException):
            reason = type(error).__name__
            if isinstance(error, InvalidStatus):
                reason = f"HTTP {error.response.status_code}"
            if tap := self.start():
                tap.close("server", None, reason, handshake_failed=True)

    @harmless
    def opened(self, session: object) -> None:
        if self.tap is None:
            _cannot_tap("its socket was opened some other way")
            return
        handle = recording.Recording(self.tap.buffer, self.tap)
        recording.current.set(handle)
        setattr(session, recording.SESSION_ATTRIBUTE, handle)

    @harmless
    def end(self) -> None:
        if self.tap:
            self.tap.leaving()
            self.tap.buffer.release()


@asynccontextmanager
async def _session(inner: Any, attempt: _Attempt) -> AsyncIterator[Any]:
    if _connecting.get() is not None:  # wrapped and instrumented: the outer layer records
        async with inner as session:
            yield session
        return
    outer = recording.current.get()
    attempt.conversation = recording.current_conversation.get()
    wait = True
    try:
        async with AsyncExitStack() as stack:
            _connecting.set(attempt)
            try:
                session = await stack.enter_async_context(inner)
            except Exception as error:
                attempt.failed(error)
                raise
            finally:
                _connecting.set(None)
            attempt.opened(session)
            yield session
    except (asyncio.CancelledError, GeneratorExit):
        wait = False
        raise
    finally:
        recording.current.set(outer)
        attempt.end()
        if wait and attempt.tap:
            await writer.written(attempt.tap.buffer)
