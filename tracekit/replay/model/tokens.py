"""Ephemeral tokens: the REST call that makes one, its limits, and the settings that it fixes."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import h11
import orjson
from websockets.asyncio.server import ServerConnection

from tracekit.protocol.shape import Json, fields, fold
from tracekit.replay.model.refusals import Refusal
from tracekit.trace import limits

_NOT_SERVED = "tracekit's local server serves the Live API and auth_tokens, and nothing else."


@dataclass
class Token:
    setup: Json
    mask: list[str]  # the paths in the setup that it fixes. With none, it fixes them all
    uses: float  # that are left
    opens_until: float  # new sessions, in seconds since 1970
    expires: float

    def applied(self, message: Json) -> Json:
        """A message as the service takes it from this token's holder."""
        asked = fields(message).get("setup")
        if not isinstance(asked, dict) or not (self.setup or self.mask):
            return message
        if not self.mask:  # even a resumption handle is ignored
            return {"setup": {"model": fields(asked).get("model")} | self.setup}
        for path in self.mask:
            asked = _replaced(asked, self.setup, path.strip().split("."))
        return {"setup": asked}

    def refusal(self, new_session: bool) -> Refusal | None:
        """Of a frame that comes now. To resume a session is not to start a new one."""
        if time.time() > self.expires:
            return Refusal(1011, "Token has expired")
        if new_session and time.time() > self.opens_until:
            return Refusal(1011, "new_session_expire_time deadline exceeded")
        if new_session and self.uses < 1:
            return Refusal(1011, "Token has been used too many times")
        return None


class Tokens:
    def __init__(self) -> None:
        self._made: dict[str, Token] = {}

    def create(self, request: Json) -> Json:
        given = {fold(key): value for key, value in fields(request).items() if value is not None}

        def moment(key: str, in_seconds: float) -> float:
            text = given.get(key)
            return (
                datetime.fromisoformat(str(text)).timestamp() if text else time.time() + in_seconds
            )

        name = f"auth_tokens/tracekit-dummy-token-{len(self._made) + 1}"
        self._made[name] = Token(
            fields(given.get("bidigeneratecontentsetup")),
            [path for path in str(given.get("fieldmask", "")).split(",") if path],
            int(str(given.get("uses", 1))) or float("inf"),
            moment("newsessionexpiretime", 60),
            moment("expiretime", 1800),
        )
        return {"name": name}

    def among(self, credentials: Iterable[str]) -> Token | None:
        """None for one that was made elsewhere, whose terms are not known."""
        return next(filter(None, map(self._made.get, credentials)), None)

    def connection(self, *args: Any, **kwargs: Any) -> ServerConnection:
        """For websockets' `create_connection`."""
        connection = _WithRest(*args, **kwargs)
        connection.tokens = self
        return connection


def _replaced(asked: Json, fixed: Json, path: list[str]) -> Json:
    """`asked`, with what `fixed` has at that path, even if that is nothing."""
    word, rest = fold(path[0]), path[1:]
    name, theirs = next(((k, v) for k, v in fixed.items() if fold(k) == word), (path[0], None))
    ours = next((value for key, value in asked.items() if fold(key) == word), None)
    if rest and not isinstance(theirs, list) and (ours, theirs) != (None, None):
        theirs = _replaced(fields(ours), fields(theirs), rest)
    others = {key: value for key, value in asked.items() if fold(key) != word}
    return others if theirs is None else others | {name: theirs}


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
