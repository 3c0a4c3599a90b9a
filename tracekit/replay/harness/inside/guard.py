"""Sends each Live connection to the local server, whatever URL or proxy the code names.

A connection is a Live one if the SDK opens it, or if its path or host is the Live API's. It goes
to the server's plain port, so the roots that the client trusts do not matter.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from .patching import SERVERS, around

_DUMMY_TOKEN = "tracekit-dummy-token"
_SDK = "google.genai.live"
_WRAPPERS = ("_tracekit_inside.", "tracekit.replay.harness.inside.", "tracekit.capture.", "wrapt.")
_LIVE = re.compile(r"BidiGenerateContent|//(generativelanguage|[\w-]*aiplatform)\.googleapis\.com")
_LIVE_REQUEST = re.compile(rb"GET [^ ]*BidiGenerateContent.*?\r\nhost: *([^\r]*)", re.I | re.S)
# The arguments with which the libraries choose a route or secure it.
_ROUTING = re.compile(
    r"sock(et)?|unix|path|host|port|origin|server_hostname|fingerprint|.*(ssl|proxy).*"
)
_NO_PROXY = {"http_proxy_host": "unused", "http_no_proxy": ["*"]}  # one counts only with the other


def servers() -> dict[str, str]:
    """The plain `host:port` of each local server by its TLS one, and by itself. Newest last."""
    pairs = [pair.split(",") for pair in os.environ.get(SERVERS, "").split()]
    return {known: pair[-1] for pair in pairs for known in pair}


def _local(url: object) -> str | None:
    """Where to connect in place of `url`. None if it is not for the Live API."""
    parts, known = urlsplit(str(url)), servers()
    if _caller() == "tracekit.replay.harness.app":  # the app may relay the Live API's own path
        return None
    if parts.netloc in known or _LIVE.search(str(url).partition("?")[0]) or _caller() == _SDK:
        plain = known.get(parts.netloc) or list(known.values())[-1]
        return parts._replace(scheme="ws", netloc=plain).geturl()
    return None


def _caller() -> str:
    """The module that called the library."""
    frame: Any = sys._getframe()
    while str(frame.f_globals.get("__name__")).startswith(_WRAPPERS):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _direct(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if not _ROUTING.fullmatch(name)}


@around(
    "websockets.asyncio.client:connect.__init__",
    "websockets.legacy.client:Connect.__init__",
    "websockets.sync.client:reconnect.__init__",
    "websockets.sync.client:connect",
)
def _websockets(original: Any, *args: Any, **options: Any) -> Any:
    args += (options.pop("uri"),) if "uri" in options else ()
    if args and (local := _local(args[-1])):
        args, options = (*args[:-1], local), _direct(options)
        if "proxy" in inspect.signature(original).parameters:  # from version 15
            options["proxy"] = None
    return original(*args, **options)


@around("aiohttp.client:ClientSession._ws_connect")
def _aiohttp(original: Any, session: Any, url: Any, **options: Any) -> Any:
    if local := _local(session._build_url(url)):
        url, options = local, {**_direct(options), "proxy": ""}  # None would mean the default one
    return original(session, url, **options)


@around("websocket._core:WebSocket.connect")
def _websocket_client(original: Any, socket: Any, url: str, **options: Any) -> Any:
    if local := _local(url):
        url, options = local, {**_direct(options), **_NO_PROXY}
    return original(socket, url, **options)


@around("ssl:SSLObject.write", "ssl:SSLSocket.write", "ssl:SSLSocket.send")
def _any_other_library(original: Any, stream: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    """It cannot be redirected, so its request, which holds the key, is never sent."""
    request = _LIVE_REQUEST.match(data)
    if request and (host := request[1].decode("latin-1")) not in servers():
        problem = f"tracekit: stopped a Live connection to {host}. Use GOOGLE_GEMINI_BASE_URL."
        print(problem, file=sys.stderr)
        raise ConnectionRefusedError(problem)
    return original(stream, data, *args, **kwargs)


@around("google.genai._api_client:BaseApiClient._async_access_token")
def _vertex_token(original: Any, client: Any) -> Any:
    """The local server takes any token, so the user's credentials are not used or needed."""

    async def dummy() -> str:
        return _DUMMY_TOKEN

    return dummy() if _caller() == _SDK else original(client)


@around("google.auth:default")
def _vertex_credentials(original: Any, *args: Any, **options: Any) -> Any:
    """Older SDKs ask for them here."""
    if _caller() == _SDK:
        return SimpleNamespace(token=_DUMMY_TOKEN, valid=True, quota_project_id=None), None
    return original(*args, **options)


@around("subprocess:Popen.__init__")
def _child(original: Any, *args: Any, **options: Any) -> None:
    """A child that is given an environment of its own is under test too."""
    if (given := options.get("env")) is not None:
        ours = {name: value for name, value in os.environ.items() if name.startswith("_TRACEKIT_")}
        paths = ours.get("_TRACEKIT_STARTUP"), given.get("PYTHONPATH")
        path = os.pathsep.join(map(os.fsdecode, filter(None, paths)))
        options["env"] = {**ours, **given, "PYTHONPATH": path}
    original(*args, **options)
