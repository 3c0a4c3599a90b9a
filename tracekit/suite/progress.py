"""How far the model has got, read from the client's socket, so that any client can be timed."""

import time
from contextlib import suppress
from itertools import count
from typing import Any

from google import genai
from websockets.asyncio.client import ClientConnection

from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import Server, initial
from tracekit.protocol import parts as p
from tracekit.protocol.event import parse
from tracekit.trace.importers.frames import frame_entry


class Progress:
    def __init__(self, client: genai.Client) -> None:
        self.socket: ClientConnection | None = None  # the latest to get through its setup
        self.answered = False  # the model has spoken since the last turn or tool result
        self.had_result = False  # since the last turn
        self._state = initial()
        self._plays_until = 0.0
        self._seq, self._numbers = count(1), count(1)
        client._api_client._websocket_ssl_ctx["create_connection"] = self._socket_class()

    @property
    def speaking(self) -> bool:
        return time.monotonic() < self._plays_until

    @property
    def tool_running(self) -> bool:
        return bool(self._state.connection.calls.open)

    @property
    def working(self) -> bool:
        return self.tool_running or self._state.connection.turn.phase is Server.IN_PROGRESS

    def expect_an_answer(self) -> None:
        self.answered = self.had_result = False

    def _socket_class(self) -> type[ClientConnection]:
        progress = self

        class Socket(ClientConnection):
            number = 0

            async def send(self, message: Any, *args: Any, **kwargs: Any) -> None:
                self.number = self.number or next(progress._numbers)
                await super().send(message, *args, **kwargs)
                progress._feed(self, self.number, "client", message)

            async def recv(self, *args: Any, **kwargs: Any) -> Any:
                message = await super().recv(*args, **kwargs)
                progress._feed(self, self.number, "server", message)
                return message

        return Socket

    def _feed(self, socket: ClientConnection, number: int, side: str, message: Any) -> None:
        with suppress(ValueError):  # the trace will show a frame that cannot be read
            event = parse(next(self._seq), frame_entry(None, number, side, message))
            self._state = reduce(self._state, event)
            for part in event.parts:
                self._note(socket, part)

    def _note(self, socket: ClientConnection, part: p.Part) -> None:
        match part:
            case p.SetupComplete():
                self.socket = socket
            case p.ModelAudio():
                self.answered = True
                self._plays_until = max(self._plays_until, time.monotonic()) + part.audio.ms / 1000
            case p.Interrupted():
                self.answered, self._plays_until = False, 0.0
            case p.ToolResponse():
                self.answered, self.had_result = False, True
