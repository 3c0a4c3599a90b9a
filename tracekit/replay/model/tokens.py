"""Ephemeral tokens: the REST call that makes one, and the settings that it fixes for a session."""

from collections.abc import Iterable
from typing import Any

import h11
import orjson
from websockets.asyncio.server import ServerConnection

from tracekit.protocol.shape import Json, fields
from tracekit.trace import limits

_NOT_SERVED = "tracekit's local server serves the Live API and auth_tokens, and nothing else."


class Tokens:
    def __init__(self) -> None:
        self._requests: dict[str, Json] = {}  # by the token's name

    def create(self, request: Json) -> Json:
        name = f"auth_tokens/tracekit-dummy-token-{len(self._requests) + 1}"
        self._requests[name] = fields(request)
        return {"name": name}

    def applied(self, credentials: Iterable[str], message: Json) -> Json:
        """A setup message, as the service takes it from the holder of these."""
        request = next(filter(None, map(self._requests.get, credentials)), {})
        asked, fixed = fields(message).get("setup"), request.get("bidiGenerateContentSetup")
        if asked is None or not fixed:
            return message
        if not request.get("fieldMask"):  # the token's setup replaces the client's
            asked = {
                key: fields(asked)[key] for key in {"model", "sessionResumption"} & {*fields(asked)}
            }
        return {"setup": _merged(fields(asked), fields(fixed), depth=2)}

    def connection(self, *args: Any, **kwargs: Any) -> ServerConnection:
        """For websockets' `create_connection`."""
        connection = _WithRest(*args, **kwargs)
        connection.tokens = self
        return connection


def _merged(under: Json, over: Json, depth: int) -> Json:
    both = (key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict))
    inner = {
        key: _merged(fields(under[key]), fields(over[key]), depth - 1) for key in both if depth > 1
    }
    return under | over | inner


class _WithRest(ServerConnection):
    """Answers a POST itself. The SDKs send it to the same port, and websockets reads only GET."""

    tokens: Tokens
    _http: h11.Connection | None = None
    _began = False
    _path = _body = b""

    def data_received(self, data: bytes) -> None:
        if not self._began and data.startswith(b"P"):
            self._http = h11.Connection(h11.SERVER)
        self._began = True
        if self._http is None:
            return super().data_received(data)
        try:
            self._read(self._http, data)
        except (h11.RemoteProtocolError, ValueError) as error:
            self._answer(400, {"error": {"code": 400, "message": str(error)}})

    def _read(self, http: h11.Connection, data: bytes) -> None:
        http.receive_data(data)
        while isinstance(event := http.next_event(), h11.Request | h11.Data):
            if isinstance(event, h11.Request):
                self._path = event.target.partition(b"?")[0]
            elif len(body := self._body + event.data) > limits.FRAME_BYTES:
                raise ValueError("the request is too large")
            else:
                self._body = body
        if isinstance(event, h11.EndOfMessage) and self._path.endswith(b"/auth_tokens"):
            self._answer(200, self.tokens.create(limits.loads(self._body or b"{}")))
        elif isinstance(event, h11.EndOfMessage):
            self._answer(404, {"error": {"code": 404, "message": _NOT_SERVED}})

    def _answer(self, status: int, document: Json) -> None:
        body = orjson.dumps(document)
        head = f"HTTP/1.1 {status} \r\nContent-Type: application/json\r\nConnection: close\r\n"
        self.transport.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        self.transport.close()
