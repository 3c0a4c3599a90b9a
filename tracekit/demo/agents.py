"""Three small agents. Each differs from the correct one in a method or two."""

import asyncio

from google.genai import types
from google.genai.live import AsyncSession

import tracekit

TOOL_SECONDS = 0.5
INVOICES = {"INV-2041": 120.0}


class Agent:
    """Takes one request, and runs each tool in a task of its own."""

    def __init__(self, session: AsyncSession, thinking: bool) -> None:
        self.session = session
        self.thinking = thinking
        self.busy = False
        self.pending: dict[str, asyncio.Task[None]] = {}
        self.seen: set[str | None] = set()  # the server may send a call twice
        self.recording = tracekit.recording(session)
        self.recording.watch(busy=lambda: self.busy, pending=lambda: self.pending)

    def turn_ended(self, content: types.LiveServerContent) -> None:
        raise NotImplementedError

    def cancelled(self, call_id: str) -> None:
        if task := self.pending.pop(call_id, None):
            task.cancel()

    async def run_tool(self, invoice_id: str) -> object:
        await asyncio.sleep(TOOL_SECONDS)
        return "done"

    async def serve(self, request: str) -> None:
        self.busy = True
        await self.session.send_client_content(turns={"role": "user", "parts": [{"text": request}]})
        while True:
            async for message in self.session.receive():
                for call in (message.tool_call and message.tool_call.function_calls) or ():
                    if call.id not in self.seen:
                        self.seen.add(call.id)
                        self.pending[str(call.id)] = asyncio.create_task(self._run(call))
                if cancellation := message.tool_call_cancellation:
                    for call_id in cancellation.ids or ():
                        self.cancelled(call_id)
                if message.server_content and message.server_content.turn_complete:
                    self.turn_ended(message.server_content)

    async def _run(self, call: types.FunctionCall) -> None:
        self.recording.mark("tool_started", call_id=call.id)
        output = await self.run_tool(str((call.args or {}).get("invoice_id")))
        self.recording.mark("tool_finished", call_id=call.id, ok=True)
        response = types.FunctionResponse(id=call.id, name=call.name, response={"output": output})
        await self.session.send_tool_response(function_responses=response)
        del self.pending[str(call.id)]


class Naive(Agent):
    def turn_ended(self, content: types.LiveServerContent) -> None:
        # The bug: the sentence is over, so the task must be.
        self.busy = False
        while self.pending:
            self.pending.popitem()[1].cancel()


class Correct(Agent):
    def turn_ended(self, content: types.LiveServerContent) -> None:
        model_done = not self.thinking or getattr(content, "interaction_status", None) == "IDLE"
        if model_done and not self.pending:
            self.busy = False


class Hasty(Correct):
    """It has two bugs that a call with one well-behaved tool never shows."""

    async def run_tool(self, invoice_id: str) -> object:
        amount = INVOICES[invoice_id]
        await asyncio.sleep(TOOL_SECONDS)
        return {"refunded": amount}

    def cancelled(self, call_id: str) -> None:
        if self.pending:
            self.pending.popitem()[1].cancel()
