"""Taps a Live connection that the app opens with `websockets` itself, and not through the SDK.

Only its setup says which model it is for and whether it resumes a trace, so the tap starts with
the first frame.
"""

from collections.abc import Callable, Generator
from functools import cache
from typing import Any

from websockets.asyncio.client import connect
from websockets.frames import Frame
from websockets.version import version
from wrapt import wrap_function_wrapper

from tracekit.capture.recorder import recording, writer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.warn_once import harmless
from tracekit.capture.sdk.attempt import Attempt, Request
from tracekit.capture.sdk.socket import HOOK, Factory, TappedConnection, connecting
from tracekit.protocol.profiles import model_name
from tracekit.protocol.shape import fields
from tracekit.protocol.values import string
from tracekit.trace import limits

_LIVE = "BidiGenerateContent"  # in the path of every Live endpoint
_HANDLE = "_tracekit_handle"
_LIBRARY = f"websockets {version}"
_LAST_READS = 2.0  # seconds for which a lost connection waits for the app to close it

options: Options | None = None


def record(chosen: Options) -> None:
    global options
    options = chosen.over(options)
    _patch()


@cache
def _patch() -> None:
    for name, wrapper in ("__init__", _init), ("__await__", _await), ("__aexit__", _exit):
        wrap_function_wrapper(connect, name, wrapper)


def _init(initialise: Callable[..., None], dial: Any, args: Any, kwargs: Any) -> None:
    initialise(*args, **(_with_our_class(dial, *args, **kwargs) or kwargs))


@harmless
def _with_our_class(dial: Any, /, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
    if not options or connecting.get() or _LIVE not in (args[0] if args else kwargs["uri"]):
        return None
    factory = Factory(kwargs.get(HOOK), _Connection)
    setattr(dial, _HANDLE, _new_handle())
    return kwargs | {HOOK: factory}


def _new_handle() -> recording.Connection:
    recording.dialled.set(handle := recording.Connection())
    return handle


def _await(wait: Callable[[], Any], dial: Any, args: Any, kwargs: Any) -> Any:
    attempt = _attempt(dial) if hasattr(dial, _HANDLE) else None
    return _connect(wait, attempt) if attempt else wait()


@harmless
def _attempt(dial: Any) -> Attempt | None:
    """`async for` awaits one `connect` again for each reconnection."""
    handle = getattr(dial, _HANDLE) or _new_handle()
    setattr(dial, _HANDLE, None)
    return Attempt(options, Request(_LIBRARY), handle) if options else None


def _connect(wait: Callable[[], Any], attempt: Attempt) -> Generator[Any, None, Any]:
    connecting.set(attempt)
    try:
        connection = yield from wait()
    except Exception as error:
        attempt.failed(error)
        attempt.end()
        raise
    finally:
        connecting.set(None)
    if isinstance(connection, _Connection):
        connection.opened()
    return connection


def _exit(leave: Callable[..., Any], dial: Any, args: Any, kwargs: Any) -> Any:
    connection = getattr(dial, "connection", None)
    if isinstance(connection, _Connection) and args[1:] and isinstance(args[1], Exception):
        connection.raised(args[1])
    return leave(*args, **kwargs)


class _Connection(TappedConnection):
    _has_begun = False

    def opened(self) -> None:
        setattr(self, recording.SESSION_ATTRIBUTE, self._attempt.handle)

    def raised(self, error: Exception) -> None:
        self._attempt.raised(error)

    def send(self, message: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._has_begun:
            self._begin(message)
        return super().send(message, *args, **kwargs)

    def process_event(self, *args: Any, **kwargs: Any) -> Any:
        if not self._has_begun and args and isinstance(args[0], Frame):
            self._begin(None)
        return super().process_event(*args, **kwargs)

    async def close(self, *args: Any, **kwargs: Any) -> Any:
        try:
            await super().close(*args, **kwargs)
        finally:
            self._attempt.end()
        if self._tap:
            await writer.written(self._tap.buffer)

    def connection_lost(self, *args: Any, **kwargs: Any) -> Any:
        if self._tap and not self._tap.left:
            self.loop.call_later(_LAST_READS, self._attempt.end)
        return super().connection_lost(*args, **kwargs)

    def _opened(self) -> None:
        if self._has_begun:
            super()._opened()

    @harmless
    def _begin(self, first: object) -> None:
        self._has_begun = True
        self._attempt.request = _request(first) or self._attempt.request
        self._opened()


def _request(frame: object) -> Request | None:
    try:
        message = limits.loads(frame) if isinstance(frame, str | bytes) else None
    except ValueError:
        return None
    setup = fields(fields(message).get("setup"))
    model, resumption = string(setup.get("model")), fields(setup.get("sessionResumption"))
    return Request(_LIBRARY, model and model_name(model), string(resumption.get("handle")))
