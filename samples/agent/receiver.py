"""What the server's messages mean. No handler awaits, so nothing can hold up a frame."""

import time

from google.genai import types
from google.genai.live import AsyncSession

import tracekit

from .audio import Player
from .results import Results
from .server import Server
from .tools import Call, Workers


class Receiver:
    def __init__(self, server: Server, workers: Workers, results: Results, player: Player) -> None:
        self.server, self.workers, self.results, self.player = server, workers, results, player
        self.transcript: list[tuple[str, str]] = []
        self.barged_in = False  # the caller took a turn while the model was busy
        self._epoch = 0  # the player's, when the model's turn began

    @property
    def busy(self) -> bool:
        owed = self.workers.pending or self.results.unsent or self.results.notes
        return bool(self.server.working or self.results.awaited or owed)

    async def run(self, session: AsyncSession) -> None:
        while True:  # receive() ends with each interaction, and the connection does not
            async for message in session.receive():
                self.on_message(message)

    def on_message(self, message: types.LiveServerMessage) -> None:
        update = message.session_resumption_update
        if update and update.resumable and update.new_handle:
            self.server.handle = update.new_handle
        if message.go_away:
            self.on_go_away(float((message.go_away.time_left or "0s").removesuffix("s")))
        if message.tool_call:
            self.on_calls(message.tool_call.function_calls or [])
        if message.tool_call_cancellation:
            for call_id in message.tool_call_cancellation.ids or []:
                if call := self.workers.calls.get((self.server.session, call_id)):
                    self.on_cancelled(call)
        if message.server_content:
            self.on_content(message.server_content)

    def on_content(self, content: types.LiveServerContent) -> None:
        self._transcribe("user", content.input_transcription)
        self._transcribe("model", content.output_transcription)
        for part in (content.model_turn and content.model_turn.parts) or []:
            if part.function_call:
                self.on_calls([part.function_call])
            if part.inline_data and part.inline_data.data:
                self.on_audio(part.inline_data.data)
        if content.interrupted:
            self.on_interrupted()
        status = getattr(content, "interaction_status", None)  # older SDKs have none
        if status == "IN_PROGRESS":
            self.server.working = True
        elif status in ("IDLE", "REQUIRES_ACTION") or (
            content.turn_complete and not self.server.thinking
        ):
            self.on_done()
        if content.turn_complete:
            self.on_turn_complete()

    def on_go_away(self, seconds_left: float) -> None:
        self.server.leave_by = time.monotonic() + seconds_left / 2

    def on_calls(self, requests: list[types.FunctionCall]) -> None:
        self.server.working |= self.server.thinking
        for request in requests:
            self.workers.submit(request, self.server.session)

    def on_cancelled(self, call: Call) -> None:
        if not self.workers.cancel(call):
            self.results.on_cancelled_too_late(call)

    def on_audio(self, pcm: bytes) -> None:
        if not self.server.generating:
            self._epoch = self.player.epoch
        self.server.working = self.server.generating = True
        self.results.on_speech()
        self.player.play(pcm, self._epoch)

    def on_interrupted(self) -> None:
        self.player.flush()
        tracekit.recording(self.server.session).mark("playback_flushed")
        self.results.on_interrupted()

    def on_turn_complete(self) -> None:
        """A sentence has ended. That says nothing about the task."""
        self.server.generating = False

    def on_done(self) -> None:
        """The model has stopped working. Its open calls have not."""
        self.results.on_done()
        was_cut_off = self._epoch != self.player.epoch
        self.server.working = self.barged_in and was_cut_off
        self.barged_in = False

    def _transcribe(self, speaker: str, heard: types.Transcription | None) -> None:
        if heard and heard.text:
            goes_on = self.transcript and self.transcript[-1][0] == speaker
            before = self.transcript.pop()[1] if goes_on else ""
            self.transcript.append((speaker, before + heard.text))
