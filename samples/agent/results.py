"""Tool results on their way to the caller: unsent, then unspoken, then spoken, then confirmed."""

import json
from collections.abc import Iterable

from google.genai import types
from google.genai.live import AsyncSession

from .server import Server
from .tools import Call, Json, error

_LOST = error("connection_lost", "The connection dropped. The result will follow in a message.")


class Results:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.lost: list[Call] = []  # to a connection that ended before they were answered
        self.unsent: list[Call] = []
        self.unspoken: list[Call] = []
        self.spoken: list[Call] = []
        self.notes: list[str] = []  # for the model, when no call id can carry them

    @property
    def awaited(self) -> bool:
        """The standard model speaks a result in a second turn, unless its call is cancelled."""
        return bool(self.unspoken) and not self.server.thinking

    async def send_due(self, session: AsyncSession) -> None:
        while self.lost:
            await _respond(session, self.lost[0], _LOST)
            del self.lost[0]
        while self.unsent:
            call = self.unsent[0]
            if self.answerable(call):
                await _respond(session, call, call.result)
                self.on_sent(call)
            else:
                self._note(call)
            self.unsent.remove(call)
        # A turn would interrupt the model, so notes wait until it is done.
        if self.notes and not (self.server.working or self.awaited):
            notes = self.notes.copy()
            turn = types.Content(role="user", parts=[types.Part(text=note) for note in notes])
            self.server.working = True
            await session.send_client_content(turns=turn)
            del self.notes[: len(notes)]

    def answerable(self, call: Call) -> bool:
        return call.session is self.server.session

    def on_sent(self, call: Call) -> None:
        self.unspoken.append(call)
        if self.server.thinking and not self.server.working:
            self.notes.append(f"Tell the caller the result of {call.name}.")  # it had given up

    def on_speech(self) -> None:
        self.spoken += self.unspoken
        self.unspoken = []

    def on_done(self) -> None:
        for call in self.spoken:
            outcome = "failure" if "error" in call.result else "success"
            call.mark("action_confirmed", call_id=call.id, outcome=outcome)
        self.spoken = []

    def on_interrupted(self) -> None:
        self.unspoken, self.spoken = [], []

    def on_cancelled_too_late(self, call: Call) -> None:
        if call in self.unspoken:
            self.unspoken.remove(call)
        call.session = None  # so that a result which is about to go is not sent as a response
        if call.committed and call not in self.unsent:
            self._note(call)  # it has happened, so the caller must hear of it

    def on_new_connection(self, unanswered: Iterable[Call]) -> None:
        """A resumed session is stuck until each of its open calls has had an error response."""
        self.lost += [call for call in unanswered if call.session]
        for call in self.lost:
            call.session = None  # its result will go as a turn
        if not self.server.handle:
            self.lost = []  # a new session has never heard of them
        for call in self.unspoken + self.spoken:
            self._note(call)
        self.unspoken, self.spoken = [], []

    def hand_over(self, transcript: Iterable[tuple[str, str]]) -> None:
        """To a new session, which knows nothing of the call."""
        for call in self.unspoken:
            call.mark("action_confirmed", call_id=call.id, outcome="handoff")
        self.notes.insert(0, f"You are taking over this call: {_json(transcript)}")

    def _note(self, call: Call) -> None:
        self.notes.append(
            f"Tell the caller: {call.name} {_json(call.args)} gave {_json(call.result)}"
        )
        if call.committed:
            call.side_effect("reconciled")


async def _respond(session: AsyncSession, call: Call, result: Json) -> None:
    response = types.FunctionResponse(id=call.id, name=call.name, response=result)
    await session.send_tool_response(function_responses=response)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
