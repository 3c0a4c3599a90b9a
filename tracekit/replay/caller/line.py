"""The caller's socket, and what to say when the app does not answer."""

import asyncio
import ipaddress
import re
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import signature
from typing import Any, Protocol, TypeAlias
from urllib.parse import urlsplit

from websockets.asyncio.client import connect as websocket
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from tracekit.errors import TracekitError
from tracekit.text import counted, duration, plain

_SHOWN, _SHOWN_LENGTH = 3, 160
_BASE64 = re.compile(r"[\w+/=-]{64,}", re.ASCII)
_LARGEST_FRAME = 16 << 20
_NO_PROXY: dict[str, Any] = {"proxy": None} if "proxy" in signature(websocket).parameters else {}


class NotAnswered(TracekitError):
    """The app did not take the call."""


class Socket(Protocol):
    """What a caller needs of `websockets.asyncio.client.ClientConnection`."""

    transport: Any

    async def send(self, message: str | bytes, /) -> None: ...
    async def recv(self) -> str | bytes: ...
    async def close(self, code: int = 1000) -> None: ...


Connect: TypeAlias = Callable[..., Awaitable[Socket]]


async def open_socket(url: str, connect: Connect | None, timeout: float) -> Socket:
    """`connect` takes the options of `websockets.connect`. It stands in for the network."""
    host, port, origin = _address(url)
    sent = f"tracekit dialled {plain(url)} with the Origin {origin}"
    # With the host and port given, no redirect can leave them.
    direct: dict[str, Any] = {"host": host, "port": port, "origin": origin, "open_timeout": None}
    plainly: dict[str, Any] = {
        "compression": None,
        "ping_interval": None,
        "max_size": _LARGEST_FRAME,
    }
    try:
        async with asyncio.timeout(timeout):
            return await (connect or partial(websocket, url, **direct, **plainly, **_NO_PROXY))()
    except InvalidStatus as error:
        status, body = error.response.status_code, bytes(error.response.body or b"")
        said = f": {_shown(body.decode(errors='replace'))}" if body else ""
        hint = " Check the path, and any token that it wants." if status in (401, 403, 404) else ""
        raise NotAnswered(f"{sent}, and the app answered HTTP {status}{said}.{hint}") from None
    except TimeoutError:
        raise NotAnswered(f"{sent}, and got no answer in {duration(timeout * 1000)}.") from None
    except (OSError, ValueError, WebSocketException) as error:
        raise NotAnswered(f"{sent}, and it failed: {plain(str(error), 200)}.") from None


def _address(url: str) -> tuple[str, int, str]:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or 80
        local = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local or parts.scheme != "ws":
        raise NotAnswered(
            f"tracekit dials only this machine, as in ws://127.0.0.1:8000/ws, and not {plain(url)}"
        )
    return host, port, f"http://{parts.netloc.rpartition('@')[2]}"


class Exchange:
    """The first frames in each direction, for a person who has to work out what went wrong."""

    def __init__(self) -> None:
        self.sent, self.received = _Frames(), _Frames()
        self.closed: ConnectionClosed | None = None

    def __str__(self) -> str:
        text = f"The caller sent {self.sent}. The app sent {self.received}"
        if self.closed is None:
            return text + "."
        if frame := self.closed.rcvd:
            reason = f" ({_shown(frame.reason)})" if frame.reason else ""
            return f"{text}, and closed with {frame.code}{reason}."
        return text + ", and dropped the connection."


class _Frames:
    def __init__(self) -> None:
        self._first: list[str] = []
        self._count = 0

    def add(self, frame: str | bytes) -> None:
        self._count += 1
        if self._count <= _SHOWN:
            binary = f"a binary frame of {counted(len(frame), 'byte')}"
            shown = _shown(_BASE64.sub("…", frame)) if isinstance(frame, str) else binary
            if shown not in self._first:
                self._first.append(shown)

    def __len__(self) -> int:
        return self._count

    def __str__(self) -> str:
        more = self._count - len(self._first)
        rest = f", and {more:,} more" if more else ""
        return ", then ".join(self._first) + rest or "nothing"


def _shown(text: str) -> str:
    return plain(text, _SHOWN_LENGTH)
