"""What the server says in the demo, and the run that records the agents."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tracekit
from tracekit.demo.agents import TOOL_SECONDS, Agent, Correct, Hasty, Naive
from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.shape import Json
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer, Peer

_CHUNK_MS = 80
_PATIENCE = TOOL_SECONDS + 0.8


async def _speak(peer: Peer, words: str, chunks: int, status: str | None) -> None:
    for chunk in range(chunks):
        await peer.send(messages.audio(_CHUNK_MS, None if chunk else words), {})
        await asyncio.sleep(_CHUNK_MS / 1000)
    await peer.send(messages.content(generationComplete=True), _turn_complete(status, chunks))


def _turn_complete(status: str | None, chunks: int) -> Json:
    usage = {
        "promptTokenCount": 640,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 640}],
        "responseTokenCount": 2 * chunks,
        "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 2 * chunks}],
    }
    return messages.turn_complete(status) | {"usageMetadata": usage}


async def _answered(peer: Peer) -> bool:
    with suppress(TimeoutError):
        return bool(await asyncio.wait_for(peer.expect(p.ToolResponse), _PATIENCE))
    return False


async def _invoice(peer: Peer) -> None:
    """Extended thinking: two sentences end while the task goes on."""
    await _speak(peer, "Let me check.", 4, "IN_PROGRESS")
    await asyncio.sleep(0.3)
    await peer.send(messages.tool_call("call_17", "lookup_invoice", {"invoice_id": "INV-2041"}))
    await _speak(peer, "Still looking.", 2, "IN_PROGRESS")
    found = await _answered(peer)
    await _speak(peer, "It is ten days overdue." if found else "Sorry, I can't tell.", 6, "IDLE")


async def _refund(peer: Peer) -> None:
    """The standard model: the turn ends with the call open, and the answer is a second turn."""
    await asyncio.sleep(0.2)
    await peer.send(messages.tool_call("call_18", "refund", {"invoice_id": "INV-2041"}))
    await _speak(peer, "", 0, None)
    if await _answered(peer):
        await _speak(peer, "Your refund is on its way.", 6, None)


async def _unknown_invoice(peer: Peer) -> None:
    """The caller misremembers the number."""
    await asyncio.sleep(0.3)
    await _speak(peer, "One moment while I refund that.", 6, "IN_PROGRESS")
    await peer.send(messages.tool_call("call_19", "refund", {"invoice_id": "INV-2014"}))
    await _answered(peer)


class _Task(NamedTuple):
    name: str
    model: str
    request: str
    script: Callable[[Peer], Awaitable[None]]


_TASKS = (
    _Task("invoice", messages.THINKING, "Is invoice INV-2041 overdue?", _invoice),
    _Task("refund", messages.STANDARD, "Please refund invoice INV-2041.", _refund),
)
_UNKNOWN = _Task("unknown", messages.THINKING, "Please refund INV-2014.", _unknown_invoice)
_INVOICE_ID = {"type": "OBJECT", "properties": {"invoice_id": {"type": "STRING"}}}
_TOOLS = [
    {"name": name, "parameters": _INVOICE_ID, "behavior": "NON_BLOCKING"}
    for name in ("lookup_invoice", "refund")
]


def live_config(thinking: bool) -> Any:
    config = {"response_modalities": ["AUDIO"], "tools": [{"function_declarations": _TOOLS}]}
    return config | ({"thinking_config": {"thinking_level": "LOW"}} if thinking else {})


async def _call(kind: type[Agent], task: _Task, folder: Path) -> tuple[str, Path]:
    over = asyncio.Event()

    async def script(peer: Peer) -> None:
        await peer.accept()
        await peer.expect(p.ClientContent)
        await task.script(peer)
        await asyncio.sleep(0.2)
        over.set()

    thinking = task.model == messages.THINKING
    config = live_config(thinking)
    name = kind.__name__.lower()
    async with LiveServer(script) as server:
        client = tracekit.wrap(server.client(), dir=folder)
        tags = {"agent": name, "task": task.name, "synthetic": "true"}
        with tracekit.conversation(tags=tags) as recording:
            async with client.aio.live.connect(model=task.model, config=config) as session:
                agent = kind(session, thinking)
                serving = asyncio.create_task(agent.serve(task.request))
                await asyncio.wait_for(over.wait(), 30)
                serving.cancel()
    # Or asyncio would log the hasty agent's exception in the middle of the demo's output.
    await asyncio.gather(*agent.pending.values(), return_exceptions=True)
    if recording.path is None:
        raise TracekitError("the demo's calls could not be recorded")
    return f"{name}-{task.name}", recording.path


async def record(folder: Path) -> dict[str, Path]:
    """The traces come back by name, such as `naive-invoice`."""
    calls = (_call(kind, task, folder) for kind in (Naive, Correct) for task in _TASKS)
    return dict(await asyncio.gather(*calls, _call(Hasty, _UNKNOWN, folder)))
