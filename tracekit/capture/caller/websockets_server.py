"""`websockets.serve`: its `ServerConnection` reports each message and its close."""

from types import ModuleType
from typing import Any

from websockets.exceptions import ConnectionClosed
from wrapt import wrap_function_wrapper

from tracekit.capture.caller.line import Line
from tracekit.capture.recorder.warn_once import harmless

_LINE = "_tracekit_line"


def attach(module: ModuleType) -> None:
    kind = module.ServerConnection
    send, recv = kind.send, kind.recv

    def reporting_send(socket: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
        if line := getattr(socket, _LINE, None):
            line.sending(message)
        return send(socket, message, *args, **kwargs)

    async def reporting_recv(socket: Any, *args: Any, **kwargs: Any) -> Any:
        line = getattr(socket, _LINE, None)
        try:
            message = await recv(socket, *args, **kwargs)
        except ConnectionClosed:
            if line:
                line.hung_up(None, thrown=True)
            raise
        if line:
            line.received(message)
        return message

    for name, hook in ("handshake", _answer), ("close", _close), ("connection_lost", _lost):
        wrap_function_wrapper(kind, name, _before(hook))
    kind.send, kind.recv = reporting_send, reporting_recv


def _before(hook: Any) -> Any:
    def wrapper(method: Any, socket: Any, args: Any, kwargs: Any) -> Any:
        hook(socket, *args, **kwargs)
        return method(*args, **kwargs)

    return wrapper


@harmless
def _answer(socket: Any, *_: object, **__: object) -> None:
    """The handshake runs in the task that goes on to run the handler."""
    if not socket.logger.name.startswith("tracekit"):  # our own server plays the model
        setattr(socket, _LINE, line := Line())
        line.answer()
        line.accepted()


@harmless
def _close(socket: Any, code: int = 1000, *_: object, **__: object) -> None:
    if (line := getattr(socket, _LINE, None)) and socket.state.name == "OPEN":
        line.closed("app", int(code))


@harmless
def _lost(socket: Any, *_: object, **__: object) -> None:
    if line := getattr(socket, _LINE, None):
        received, protocol = socket.protocol.close_rcvd, socket.protocol
        if received and (protocol.close_rcvd_then_sent or not protocol.close_sent):
            line.closed("caller", int(received.code))
        else:
            line.closed("network", 1006)
