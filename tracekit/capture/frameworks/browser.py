"""Who closed the caller's WebSocket, in a server built on Starlette or FastAPI, as ADK's are."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from tracekit.capture.frameworks.session import Side
from tracekit.capture.recorder.warn_once import harmless


@dataclass
class _Caller:
    socket: Any
    closed_by_app: bool = False

    @property
    def connected(self) -> bool:
        """Starlette notes a received close in the first state, a failed send in the second."""
        states = self.socket.client_state, self.socket.application_state
        return all(state.name != "DISCONNECTED" for state in states)


_caller: ContextVar[_Caller | None] = ContextVar("caller", default=None)


def attach() -> None:
    register_post_import_hook(_wrap, "starlette.websockets")


def closed_by() -> Side | None:
    """For the socket that this task, or one that started it, accepted. None while it is open."""
    caller = _caller.get()
    if caller is None or caller.connected:
        return None
    return "app" if caller.closed_by_app else "caller"


@harmless
def _wrap(module: ModuleType) -> None:
    wrap_function_wrapper(module.WebSocket, "accept", _accept)
    wrap_function_wrapper(module.WebSocket, "close", _close)


def _accept(accept: Callable[..., Awaitable[None]], socket: Any, args: Any, kwargs: Any) -> Any:
    _caller.set(_Caller(socket))
    return accept(*args, **kwargs)


def _close(close: Callable[..., Awaitable[None]], socket: Any, args: Any, kwargs: Any) -> Any:
    _note_close(socket)
    return close(*args, **kwargs)


@harmless
def _note_close(socket: Any) -> None:
    caller = _caller.get()
    if caller and caller.socket is socket and caller.connected:
        caller.closed_by_app = True
