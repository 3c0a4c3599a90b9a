"""aiohttp: its `WebSocketResponse` reports each message and its close."""

from functools import wraps
from types import ModuleType
from typing import Any

from tracekit.capture.caller.line import Line
from tracekit.capture.recorder.warn_once import harmless

_LINE = "_tracekit_line"
_TEXT, _BINARY = 1, 2
_ENDS = ("CLOSE", "CLOSED", "ERROR")


def attach(module: ModuleType) -> None:
    kind = module.WebSocketResponse
    receive = kind.receive

    @wraps(receive)
    async def reporting_receive(socket: Any, *args: Any, **kwargs: Any) -> Any:
        message = await receive(socket, *args, **kwargs)
        if line := getattr(socket, _LINE, None):
            if message.type in (_TEXT, _BINARY):
                line.received(message.data)
            elif message.type.name in _ENDS:
                line.hung_up(socket.close_code)
        return message

    hooks = {"prepare": _answer, "close": _close, "send_str": _send, "send_bytes": _send}
    if hasattr(kind, "send_frame"):
        hooks["send_frame"] = _send_frame
    methods = {name: _before(hook, getattr(kind, name)) for name, hook in hooks.items()}
    for name, method in (methods | {"receive": reporting_receive}).items():
        setattr(kind, name, method)


def _before(hook: Any, method: Any) -> Any:
    @wraps(method)
    def hooked(socket: Any, *args: Any, **kwargs: Any) -> Any:
        hook(socket, *args, **kwargs)
        return method(socket, *args, **kwargs)

    return hooked


@harmless
def _answer(socket: Any, *_: object, **__: object) -> None:
    if not hasattr(socket, _LINE):  # aiohttp prepares it again when the handler has returned
        setattr(socket, _LINE, line := Line())
        line.answer()
        line.accepted()


@harmless
def _send(socket: Any, data: object, *_: object, **__: object) -> None:
    if line := getattr(socket, _LINE, None):
        line.sending(data)


@harmless
def _send_frame(socket: Any, message: bytes, opcode: int, *_: object, **__: object) -> None:
    if opcode in (_TEXT, _BINARY):
        _send(socket, message.decode() if opcode == _TEXT else message)


@harmless
def _close(socket: Any, *, code: int = 1000, **_: object) -> None:
    """aiohttp calls it too, once it has read the caller's close and noted the code."""
    if line := getattr(socket, _LINE, None):
        if socket.close_code is None:
            line.closed("app", int(code))
        else:
            line.hung_up(int(socket.close_code))
