"""Connections to the user's own service, each of which sends a few messages and hears the answer.

The SDK finds the address, signs in and sets up TLS, as it does for the app. It would also tidy or
reject the messages, so they go straight onto the socket that it has opened.
"""

import asyncio
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson
from google import genai
from google.auth.exceptions import GoogleAuthError
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from tracekit.bisect.refusal import Refusal
from tracekit.bisect.search import OutOfAttempts
from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.protocol.shape import Json
from tracekit.protocol.values import TOKEN
from tracekit.trace.redaction.text import Masker

MOST_ATTEMPTS = 80
PAUSES = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)  # seconds, before each new try after a quota error
_SETUP_SECONDS = 20


class Answer(NamedTuple):
    refusal: Refusal | None
    delay: float | None = None  # of a refusal that came after setupComplete, in seconds


class _Answered(Exception):
    """Carries the answer out through the SDK, which would go on to start a session."""


class Service:
    def __init__(self, model: str, tell: Callable[[str], None]) -> None:
        """It reads the SDK's variables, and connects to nothing yet."""
        self.attempts = 0
        self.api_version: str | None = None  # None is the SDK's default
        self.wait = 0.0  # seconds for which an accepted setup must stay open
        self.quota_is_the_answer = False  # the recorded refusal was itself about a quota
        self._model, self._tell = model, tell
        self._messages: list[Json] = []
        self._clients: dict[str | None, genai.Client] = {}

    @property
    def is_vertex(self) -> bool:
        return bool(self._client().vertexai)

    @property
    def host(self) -> str:
        """Without any password that the URL has."""
        url = self._client()._api_client._http_options.base_url or ""
        return urlsplit(url).netloc.rpartition("@")[2]

    def ask(self, messages: list[Json]) -> Answer:
        for pause in PAUSES[:1] if self.quota_is_the_answer else PAUSES:
            answer = self._attempt(messages)
            if not (answer.refusal and answer.refusal.is_passing):
                return answer
            self._tell(f"Waiting {pause:g} s after {answer.refusal}")
            time.sleep(pause)
        answer = self._attempt(messages)
        if answer.refusal and answer.refusal.is_passing and not self.quota_is_the_answer:
            raise TracekitError(f"the service still answers {answer.refusal}; try again later")
        return answer

    def _attempt(self, messages: list[Json]) -> Answer:
        if self.attempts >= MOST_ATTEMPTS:
            raise OutOfAttempts
        self.attempts += 1
        self._messages = messages
        try:
            return asyncio.run(self._connect())
        except InvalidStatus as error:
            refusal = Refusal(error.response.status_code, error.response.reason_phrase)
            if refusal.is_passing:
                return Answer(refusal)
            raise TracekitError(f"{self.host} refused the handshake: HTTP {refusal}") from None
        except TimeoutError:
            raise TracekitError(f"{self.host} did not answer in time") from None
        except (OSError, WebSocketException, GoogleAuthError) as error:
            raise TracekitError(f"cannot connect to {self.host}: {_masked(str(error))}") from None

    async def _connect(self) -> Answer:
        try:
            async with self._client().aio.live.connect(model=self._model):
                raise TracekitError("this version of google-genai cannot be used: upgrade tracekit")
        except _Answered as answered:
            answer: Answer = answered.args[0]
            return answer

    def _client(self) -> genai.Client:
        if self.api_version not in self._clients:
            self._clients[self.api_version] = self._new_client()
        return self._clients[self.api_version]

    def _new_client(self) -> genai.Client:
        service = self

        class Socket(ClientConnection):
            async def send(self, message: Any, *_: Any, **__: Any) -> None:
                """The SDK's own setup gives the model's full name, with any project."""
                answer = await service._exchange(self, orjson.loads(message)["setup"]["model"])
                await self.close()
                raise _Answered(answer)

        # With many replies unread, websockets would stop reading, and so be slow to close.
        arguments = {"create_connection": Socket, "max_queue": 10_000}
        options = genai.types.HttpOptions(api_version=self.api_version, async_client_args=arguments)
        try:
            return genai.Client(http_options=options)
        except (ValueError, GoogleAuthError):
            raise TracekitError(
                "the SDK found no credentials: set GEMINI_API_KEY, or for Vertex AI set "
                "GOOGLE_GENAI_USE_VERTEXAI, GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION"
            ) from None

    async def _exchange(self, socket: ClientConnection, model: str) -> Answer:
        first, *frames = self._messages
        await _send(socket, [{"setup": {"model": model, **first["setup"]}}])
        async with asyncio.timeout(_SETUP_SECONDS):
            if refusal := await _refusal(socket, until=p.SetupComplete):
                return Answer(refusal)
        await _send(socket, frames)
        sent = time.monotonic()
        try:
            async with asyncio.timeout(self.wait):
                refusal = await _refusal(socket, until=None)
        except TimeoutError:
            return Answer(None)
        ordinary = refusal is None or refusal.code in (1000, 1001)
        return Answer(None) if ordinary else Answer(refusal, time.monotonic() - sent)


async def _send(socket: ClientConnection, messages: list[Json]) -> None:
    try:
        for message in messages:
            await ClientConnection.send(socket, orjson.dumps(message).decode())
    except ConnectionClosed:
        return  # reading says why


async def _refusal(socket: ClientConnection, until: type[p.Part] | None) -> Refusal | None:
    """Replies and calls of tools are read, and dropped."""
    while True:
        try:
            parts = [*server_parts(orjson.loads(await socket.recv()))]
        except orjson.JSONDecodeError:
            continue
        except ConnectionClosed as closed:
            close = closed.rcvd
            return Refusal(close.code, _masked(close.reason)) if close else Refusal(1006, "")
        if refusal := next(filter(None, map(Refusal.of, parts)), None):
            return Refusal(refusal.code, _masked(refusal.reason))
        if any(type(part) is until for part in parts):
            return None


def _masked(text: str) -> str:
    """An error may repeat the key or name the project, and it goes into a bug report."""
    masker = Masker(b"")
    for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT"):
        masker.hide_credential(os.environ.get(name, "").strip())
    return TOKEN.sub("…", masker.error(text, personal=False))
