"""Starlette and FastAPI: a `WebSocket` is given ASGI callables that report what passes."""

from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from types import ModuleType
from typing import Any

from tracekit.capture.caller.line import Line
from tracekit.capture.recorder.warn_once import harmless

_Message = Mapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]


def attach(module: ModuleType) -> None:
    initialise = module.WebSocket.__init__

    @wraps(initialise)
    def __init__(socket: Any, scope: Any, receive: _Receive, send: _Send, **more: Any) -> None:
        initialise(socket, scope, *(_reporting(receive, send) or (receive, send)), **more)

    module.WebSocket.__init__ = __init__


@harmless
def _reporting(receive: _Receive, send: _Send) -> tuple[_Receive, _Send]:
    """Middleware makes a `WebSocket` of its own. The handler's is the last that is made."""
    line = Line()
    line.answer()

    async def reporting_receive() -> _Message:
        message = await receive()
        if (kind := message.get("type")) == "websocket.receive":
            line.received(message.get("bytes") or message.get("text"))
        elif kind == "websocket.disconnect":
            line.hung_up(message.get("code"))
        return message

    async def reporting_send(message: _Message) -> None:
        if (kind := message.get("type")) == "websocket.send":
            line.sending(message.get("bytes") or message.get("text"))
        elif kind == "websocket.accept":
            line.accepted()
        elif kind == "websocket.close":
            line.closed("app", message.get("code"))
        try:
            await send(message)
        except OSError:  # how an ASGI server says that the socket has closed
            line.hung_up(None)
            raise

    return reporting_receive, reporting_send
