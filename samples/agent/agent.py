"""Server state: connections, turns, resumption and fallback, on both Gemini 3.8 Live models."""

import asyncio
import json
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from google import genai
from google.genai import errors, types
from google.genai.live import AsyncSession
from websockets.exceptions import ConnectionClosed, WebSocketException

import tracekit

from .audio import Player, Speaker, wav_file
from .tools import Call, Tool, Workers

STANDARD = "gemini-3.8-live"
THINKING = "gemini-3.8-live-extended-thinking"

_TICK = 0.02
_RETRY_SECONDS = (0, 0.5, 1, 2, 4)


class CallEnded(Exception):
    """The server ended the call in good order."""


class Overdue(Exception):
    """An interaction has passed its deadline."""


class Agent:
    """`async with Agent(...) as agent: await agent.ask("Hello")`."""

    def __init__(
        self,
        client: genai.Client,
        model: str,
        tools: Iterable[Tool] = (),
        *,
        instructions: str = "You are a helpful voice agent.",
        tags: Mapping[str, object] | None = None,
        speaker: Speaker | None = None,
        workers: int = 4,
        interaction_deadline: float = 45.0,
    ) -> None:
        self.client, self.model, self.instructions, self.tags = client, model, instructions, tags
        self.interaction_deadline = interaction_deadline
        self.transcript: list[tuple[str, str]] = []
        self.traces: list[Path] = []
        self.recording = tracekit.recording()
        self.workers = Workers(tools, self.deliver, workers)
        self.player = Player(speaker, lambda: self.recording.mark("playback_drained"))
        self.mic_open = False
        # The connection
        self.session: AsyncSession | None = None
        self.handle: str | None = None
        self.leave_by: float | None = None
        # The model
        self.working = False  # it owes the caller something
        self.generating = False
        self.turn_epoch = 0
        self.barged_in = False
        # Results on their way to the caller
        self.unsent: list[Call] = []
        self.unspoken: list[Call] = []
        self.spoken: list[Call] = []
        self.notes: list[str] = []  # for the model, when no call id can carry them

    @property
    def thinking(self) -> bool:
        return "extended-thinking" in self.model

    @property
    def busy(self) -> bool:
        return bool(self.working or self.workers.pending or self.unsent or self.notes)

    async def __aenter__(self) -> Self:
        self._tasks = [asyncio.create_task(job) for job in (self._serve(), self.player.run())]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.workers.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    # What the caller does

    async def ask(self, turn: str | Path) -> None:
        await self.say(turn)
        await self.settled()

    async def say(self, turn: str | Path) -> None:
        """Text or a WAV file. If the model is speaking, this interrupts it."""
        if isinstance(turn, Path):
            await self.listen(wav_file(turn))
            self.recording.mark("user_speech_end")
        await self.until(lambda: self.session)
        self.barged_in, self.working = self.busy, True
        if isinstance(turn, Path):
            await self._send(lambda session: session.send_realtime_input(audio_stream_end=True))
        else:
            self.transcript.append(("user", turn))
            await self._send(lambda session: session.send_realtime_input(text=turn))

    async def listen(self, microphone: AsyncIterable[types.Blob]) -> None:
        self.mic_open = True
        try:
            async for chunk in microphone:
                await self._send(partial(AsyncSession.send_realtime_input, audio=chunk))
        finally:
            self.mic_open = False

    async def settled(self) -> None:
        await self.until(
            lambda: self.session and not (self.busy or self.leave_by or self.player.queued_ms())
        )

    async def stay(self, seconds: float) -> None:
        """Stay on the line until it has been quiet for this long."""
        since = time.monotonic()

        def quiet() -> bool:
            nonlocal since
            if self.busy or self.player.queued_ms():
                since = time.monotonic()
            return time.monotonic() - since > seconds

        await self.until(quiet)

    async def until(self, condition: Callable[[], object]) -> None:
        """Raises whatever ended the call, if that comes first."""
        while not condition():
            for task in filter(asyncio.Task.done, self._tasks):
                task.result()
            await asyncio.sleep(_TICK)

    async def _send(self, send: Callable[[AsyncSession], Awaitable[None]]) -> None:
        while True:
            await self.until(lambda: self.session)
            with suppress(ConnectionClosed):
                assert self.session
                return await send(self.session)
            await asyncio.sleep(_TICK)

    # Connections

    async def _serve(self) -> None:
        try:
            await self._converse(parent=None, may_fall_back=True)
        except Overdue:
            # A handle belongs to its model, so the new session starts from a summary.
            self.model, self.handle = STANDARD, None
            self.notes.insert(0, f"You are taking over this call: {_json(self.transcript)}")
            await self._converse(parent=self.recording.trace_id, may_fall_back=False)

    async def _converse(self, parent: str | None, may_fall_back: bool) -> None:
        """One trace, over as many connections as it takes."""
        with tracekit.conversation(self.tags, parent) as self.recording:
            self.recording.watch(
                busy=lambda: self.busy,
                pending=lambda: [call.id for call in (*self.workers.pending, *self.unsent)],
                playback_ms=self.player.queued_ms,
                mic=lambda: self.mic_open,
            )
            failures = 0
            while True:
                began = time.monotonic()
                try:
                    await self._connect(may_fall_back)
                except (errors.APIError, WebSocketException, OSError) as problem:
                    code = _close_code(problem)
                    if code == 1000 and not self.leave_by:
                        raise CallEnded from None
                    failures = 1 if time.monotonic() - began > 30 else failures + 1
                    # 1007 is a bad request, which would be just as bad the next time.
                    if code == 1007 or failures > len(_RETRY_SECONDS):
                        raise
                    if code == 1008 and failures > 1:
                        self.handle = None  # it has expired
                    await asyncio.sleep(_RETRY_SECONDS[failures - 1])

    def config(self) -> types.LiveConnectConfig:
        declarations = [tool.declaration() for tool in self.workers.tools.values()]
        level = types.ThinkingConfig(thinking_level=types.ThinkingLevel.LOW)
        return types.LiveConnectConfig(
            response_modalities=[types.Modality.AUDIO],
            system_instruction=self.instructions,
            tools=[types.Tool(function_declarations=declarations)] if declarations else None,
            thinking_config=level if self.thinking else None,
            session_resumption=types.SessionResumptionConfig(handle=self.handle),
            input_audio_transcription=types.AudioTranscriptionConfig(),
            output_audio_transcription=types.AudioTranscriptionConfig(),
        )

    async def _connect(self, may_fall_back: bool) -> None:
        async with self.client.aio.live.connect(model=self.model, config=self.config()) as session:
            if self.recording.path and self.recording.path not in self.traces:
                self.traces.append(self.recording.path)
            self._carry_over()
            self.session = session
            receiver = asyncio.create_task(self._receive(session))
            try:
                await self._attend(session, receiver)
            except Overdue:
                if may_fall_back:
                    self.recording.mark("fallback")
                    self._confirm(self.unspoken, "handoff")
                raise
            finally:
                self.session = None
                receiver.cancel()
                await asyncio.gather(receiver, return_exceptions=True)
                await session.close()  # with 1000, which leaving on an exception would not

    def _carry_over(self) -> None:
        """What the last connection left unfinished."""
        for call in self.unspoken + self.spoken:
            self._note_result(call)
        if self.working and not (self.notes or self.workers.pending or self.unsent):
            self.notes.append("The line dropped for a moment. Carry on.")
        self.unspoken, self.spoken, self.leave_by = [], [], None
        self.working = self.generating = False

    async def _attend(self, session: AsyncSession, receiver: asyncio.Task[None]) -> None:
        """Send what is due and watch the clocks. Returns when it is time to reconnect."""
        began = time.monotonic()
        while not receiver.done():
            with suppress(ConnectionClosed):  # the receiver will say why
                await self._send_due(session)
            now = time.monotonic()
            if self.leave_by and (not self.busy or now > self.leave_by):
                return
            if not self.busy:
                began = now
            elif now - began > self.interaction_deadline and not self.generating:
                raise Overdue(f"no answer within {self.interaction_deadline:g} s")
            await asyncio.sleep(_TICK)
        receiver.result()

    # Results

    def deliver(self, call: Call) -> None:
        self.unsent.append(call)

    def answerable(self, call: Call) -> bool:
        return call.session is self.session

    async def _send_due(self, session: AsyncSession) -> None:
        while self.unsent:
            call = self.unsent[0]
            if self.answerable(call):
                response = types.FunctionResponse(id=call.id, name=call.name, response=call.result)
                await session.send_tool_response(function_responses=response)
                self.result_sent(call)
            else:
                self._note_result(call)
            self.unsent.remove(call)
        # A turn would interrupt the model, so notes wait until it is done.
        if self.notes and not self.working:
            notes = self.notes.copy()
            turn = types.Content(role="user", parts=[types.Part(text=note) for note in notes])
            self.working = True
            await session.send_client_content(turns=turn)
            del self.notes[: len(notes)]

    def result_sent(self, call: Call) -> None:
        self.unspoken.append(call)
        if not self.thinking:
            self.working = True  # the answer is a second turn
        elif not self.working:
            self.notes.append(f"Tell the caller the result of {call.name}.")  # it had given up

    def _note_result(self, call: Call) -> None:
        self.notes.append(
            f"Tell the caller: {call.name} {_json(call.args)} gave {_json(call.result)}"
        )
        if call.committed:
            call.side_effect("reconciled")

    def _confirm(self, calls: Iterable[Call], outcome: str | None = None) -> None:
        for call in calls:
            own = "failure" if "error" in call.result else "success"
            call.mark("action_confirmed", call_id=call.id, outcome=outcome or own)

    # What the server says. None of it waits.

    async def _receive(self, session: AsyncSession) -> None:
        while True:  # receive() ends with each interaction, and the connection does not
            async for message in session.receive():
                self.on_message(message)

    def on_message(self, message: types.LiveServerMessage) -> None:
        update, content = message.session_resumption_update, message.server_content
        if update and update.resumable and update.new_handle:
            self.handle = update.new_handle
        if message.go_away:
            self.on_go_away(float((message.go_away.time_left or "0s").removesuffix("s")))
        if message.tool_call:
            self.on_calls(message.tool_call.function_calls or [])
        if message.tool_call_cancellation:
            for call_id in message.tool_call_cancellation.ids or []:
                if call := self.workers.calls.get((self.session, call_id)):
                    self.on_cancelled(call)
        if content:
            self._on_content(content)

    def _on_content(self, content: types.LiveServerContent) -> None:
        self._transcribe("user", content.input_transcription)
        self._transcribe("model", content.output_transcription)
        for part in (content.model_turn and content.model_turn.parts) or []:
            if part.function_call:
                self.on_calls([part.function_call])
            if part.inline_data and part.inline_data.data:
                self._on_audio(part.inline_data.data)
        if content.interrupted:
            self.on_interrupted()
        status = content.interaction_status
        if status in ("IDLE", "REQUIRES_ACTION") or (content.turn_complete and not self.thinking):
            self.on_done()
        elif status == "IN_PROGRESS":
            self.working = True
        if content.turn_complete:
            self.on_turn_complete()

    def _transcribe(self, speaker: str, heard: types.Transcription | None) -> None:
        if heard and heard.text:
            goes_on = self.transcript and self.transcript[-1][0] == speaker
            before = self.transcript.pop()[1] if goes_on else ""
            self.transcript.append((speaker, before + heard.text))

    def _on_audio(self, pcm: bytes) -> None:
        if not self.generating:
            self.turn_epoch = self.player.epoch
        self.working = self.generating = True
        self.spoken += self.unspoken
        self.unspoken = []
        self.player.play(pcm, self.turn_epoch)

    def on_go_away(self, seconds_left: float) -> None:
        self.leave_by = time.monotonic() + seconds_left / 2

    def on_calls(self, requests: list[types.FunctionCall]) -> None:
        self.working |= self.thinking
        for request in requests:
            self.workers.submit(request, self.session)

    def on_cancelled(self, call: Call) -> None:
        if self.workers.cancel(call):
            return
        if call in self.unspoken:
            self.unspoken.remove(call)
        call.session = None  # so that a result which is about to go is not sent as a response
        if call.committed and call not in self.unsent:
            self._note_result(call)  # too late to stop, so the caller must hear of it

    def on_interrupted(self) -> None:
        self.player.flush()
        self.recording.mark("playback_flushed")
        self.spoken, self.unspoken = [], []
        self.turn_epoch = -1

    def on_turn_complete(self) -> None:
        """A sentence has ended. That says nothing about the task."""
        self.generating = False

    def on_done(self) -> None:
        """The model has stopped working. Its open calls have not."""
        self._confirm(self.spoken)
        answer_due = self.unspoken and not self.thinking
        self.working = bool(answer_due or (self.barged_in and self.turn_epoch < 0))
        self.spoken, self.barged_in = [], False


def _close_code(problem: Exception) -> int | None:
    if isinstance(problem, ConnectionClosed):
        return problem.rcvd.code if problem.rcvd else None
    return problem.code if isinstance(problem, errors.APIError) else None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
