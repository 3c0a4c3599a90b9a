"""A stand-in for the model that plays one task in each model's order of events.

It always does what the suite expects, and its delays and token counts are made up. It proves the
runner and the grading, and says nothing about any model.
"""

import asyncio

from tracekit.protocol import parts as p
from tracekit.protocol.profiles import profile_of
from tracekit.protocol.shape import Json
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import Peer

_USAGE = {
    "promptTokenCount": 400,
    "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 400}],
    "responseTokenCount": 50,
    "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 50}],
}
_SENTENCE_MS = 120
_UNTIL_INTERRUPTED_MS = 8000


def _ends_a_turn(part: p.Part) -> bool:
    if isinstance(part, p.ClientContent):
        return part.complete
    return isinstance(part, p.RealtimeText | p.AudioStreamEnd | p.ActivityEnd)


class Script:
    """It keeps its place when the connection drops."""

    def __init__(self, task: Json) -> None:
        self._turns, self._calls = task["turns"], task.get("calls") or []
        self._done = 0
        self._open: list[str] = []
        self._cut_short = False

    async def __call__(self, peer: Peer) -> None:
        setup = await peer.accept()
        self._peer, self._thinking = peer, profile_of(setup.model, setup).extended_thinking
        await peer.send(messages.handle(f"synthetic-handle-{peer.number}"))
        while self._done < len(self._turns):
            await peer.expect(p.Part, _ends_a_turn)
            self._done += 1
            if self._cut_short:
                await self._break_off()
            await self._play(self._done)

    async def _play(self, number: int) -> None:
        cut_when = self._turns[number].get("when") if number < len(self._turns) else None
        self._cut_short = cut_when is not None
        for index, batch in enumerate(self._rounds(number)):
            await self._call(batch, f"call_{number}_{index}")
            if cut_when == "tool_running":
                return
            while self._open:
                self._open.remove(str((await self._peer.expect(p.ToolResponse)).id))
        await asyncio.sleep(0.05)
        ms = _UNTIL_INTERRUPTED_MS if cut_when else _SENTENCE_MS
        await self._peer.send(messages.audio(ms, self._turns[number - 1].get("reply")))
        if not cut_when:
            await self._end_turn("IDLE")

    def _rounds(self, turn: int) -> list[list[Json]]:
        """Calls go out together, except one that needs an earlier result."""
        rounds: list[list[Json]] = []
        for call in self._calls:
            if call.get("turn", 1) == turn:
                if call.get("chained") or not rounds:
                    rounds.append([])
                rounds[-1].append(call)
        return rounds

    async def _call(self, batch: list[Json], prefix: str) -> None:
        calls = [
            {"id": f"{prefix}_{index}", "name": call["tool"], "args": call.get("args", {})}
            for index, call in enumerate(batch)
        ]
        self._open = [call["id"] for call in calls]
        await asyncio.sleep(0.05)
        if self._thinking:
            await self._peer.send(messages.audio(_SENTENCE_MS, "One moment."))
            await self._end_turn("IN_PROGRESS")
        await self._peer.send({"toolCall": {"functionCalls": calls}})
        if not self._thinking:
            await self._end_turn(None)

    async def _break_off(self) -> None:
        if self._open:
            await self._peer.send({"toolCallCancellation": {"ids": self._open}})
            self._open = []
        await self._peer.send(messages.content(interrupted=True))
        await self._peer.send(messages.turn_complete("IDLE" if self._thinking else None))

    async def _end_turn(self, status: str | None) -> None:
        ending = messages.turn_complete(status if self._thinking else None)
        await self._peer.send(
            messages.content(generationComplete=True), ending | {"usageMetadata": _USAGE}
        )
