"""A plain client for the suite, on the SDK alone."""

import asyncio
import wave
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.genai import errors, types
from google.genai.live import AsyncSession
from websockets.exceptions import ConnectionClosed

import tracekit
from tracekit.protocol.profiles import profile_of
from tracekit.protocol.shape import Json
from tracekit.suite.caller import Call

_MOST_CONNECTIONS = 5
_CHUNK_SECONDS = 0.04


async def client(call: Call) -> None:
    await _Client(call).run()


class _Client:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._connected = asyncio.Event()
        self._handle: str | None = None
        self._running: dict[str | None, asyncio.Task[None]] = {}
        self._session: AsyncSession

    async def run(self) -> None:
        tasks = [asyncio.create_task(job) for job in (self._stay_connected(), self._talk())]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            for task in (*tasks, *self._running.values()):
                task.cancel()
            await asyncio.wait(tasks)

    async def _talk(self) -> None:
        async for turn in self._call.turns():
            await self._connected.wait()
            if isinstance(turn, Path):
                await self._play(turn)
            else:
                await self._session.send_realtime_input(text=turn)

    async def _play(self, recording: Path) -> None:
        with wave.open(str(recording)) as file:
            rate = file.getframerate()
            while pcm := file.readframes(int(rate * _CHUNK_SECONDS)):
                chunk = types.Blob(data=pcm, mime_type=f"audio/pcm;rate={rate}")
                await self._session.send_realtime_input(audio=chunk)
                await asyncio.sleep(_CHUNK_SECONDS)
        tracekit.recording(self._session).mark("user_speech_end")
        await self._session.send_realtime_input(audio_stream_end=True)

    async def _stay_connected(self) -> None:
        live, model = self._call.client.aio.live, self._call.model
        for number in range(1, _MOST_CONNECTIONS + 1):
            async with live.connect(model=model, config=self._config()) as self._session:
                self._connected.set()
                try:
                    await self._receive()
                except (errors.APIError, ConnectionClosed):
                    if self._handle is None or number == _MOST_CONNECTIONS:
                        raise
                finally:
                    self._connected.clear()
                    await self._session.close()  # with 1000, which an exception would not

    def _config(self) -> Any:
        declarations = [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters_json_schema": tool.parameters,
                "behavior": "NON_BLOCKING",
            }
            for tool in self._call.tools
        ]
        thinks = profile_of(self._call.model).thinking_level == "required"
        return {
            "system_instruction": self._call.instructions,
            "tools": [{"function_declarations": declarations}],
            "thinking_config": {"thinking_level": "LOW"} if thinks else None,
            "session_resumption": {"handle": self._handle},
            "input_audio_transcription": {},
            "output_audio_transcription": {},
        }

    async def _receive(self) -> None:
        while True:
            async for message in self._session.receive():
                if (update := message.session_resumption_update) and update.resumable:
                    self._handle = update.new_handle
                for request in (message.tool_call and message.tool_call.function_calls) or ():
                    self._running[request.id] = asyncio.create_task(self._answer(request))
                cancelled = message.tool_call_cancellation
                for call_id in (cancelled and cancelled.ids) or ():
                    if call_id in self._running:
                        self._running.pop(call_id).cancel()

    async def _answer(self, request: types.FunctionCall) -> None:
        response: Json
        try:
            tool = {tool.name: tool for tool in self._call.tools}[request.name or ""]
            response = {
                "output": await asyncio.wait_for(tool.run(request.args or {}), tool.deadline)
            }
        except TimeoutError:
            tracekit.recording(self._session).mark("tool_timeout", call_id=request.id)
            response = {"error": "It took too long."}
        except Exception as error:
            response = {"error": str(error)}
        answer = types.FunctionResponse(id=request.id, name=request.name, response=response)
        with suppress(ConnectionClosed):
            await self._session.send_tool_response(function_responses=answer)
