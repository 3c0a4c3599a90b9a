"""Runs an agent from agents/ under `tracekit record`, against a server that plays each variant."""

import asyncio
from pathlib import Path

from tests.capture.launch.apps import RECORD, run
from tests.capture.proxy.rig import traces, trusting
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import DUMMY_KEY, LiveServer
from tracekit.replay.model.messages import STANDARD, THINKING

HERE = Path(__file__).parent
FRAMEWORKS = ("pipecat", "livekit", "adk")
GOODBYE = "Goodbye, it is ten days overdue."

_BAD_INVOICES = ("raises", "hangs", "blocks", "forgets", "declines")
_NEVER_ANSWERED = ("hangs", "forgets")
_INSTRUMENTED = """
import runpy, sys, tracekit
tracekit.instrument()
assert not [name for name in sys.modules if name.endswith(("pipecat", "livekit", "adk"))]
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def command(name):
    """`NAME-oldest` is the same agent, on the oldest release that tracekit supports."""
    if name == "node":
        return "node", "--import", HERE / "offline.js", HERE / "agents/node_agent.js"
    python = HERE / f".venv-{name}/bin/python"
    return python, HERE / "offline.py", HERE / f"agents/{name.removesuffix('-oldest')}_agent.py"


class Model:
    """One call, in the order that the real service was recorded in for this model and tool."""

    def __init__(self, peer):
        self.peer = peer

    async def play(self):
        self.setup = await self.peer.accept()
        self.idle = "IDLE" if self.setup.model == THINKING else None
        await self.peer.send(messages.handle(f"handle-{self.peer.number}"))
        opening = await self.peer.expect(p.ClientContent | p.RealtimeText, lambda said: said.text)
        variant = opening.text.split()[0]
        if [tool.name for tool in self.setup.declarations] == ["transfer_to_agent"]:
            await self.call("transfer", "transfer_to_agent", {"agent_name": "invoices"})
            return
        invoice = f"INV-{variant}" if variant in _BAD_INVOICES else "INV-2041"
        await self.call(variant, "lookup_invoice", {"invoice_id": invoice})
        if variant in _NEVER_ANSWERED:
            await asyncio.sleep(3)
        else:
            await self.peer.expect(p.ToolResponse, lambda response: not response.interim)
        if variant in ("speaks", "dead-mic", "marks"):
            await self.speak("One moment.", self.idle)
            await asyncio.sleep(7 if variant == "dead-mic" else 5)
        await self.interrupted_speech()
        await self.speak(GOODBYE, self.idle, seconds=1.5)

    async def call(self, variant, tool, arguments):
        if self.idle:
            await self.speak("Let me check.", "IN_PROGRESS")
        await self.peer.send(messages.tool_call(f"call-{variant}", tool, arguments))
        if not self.idle and self.setup.declarations[0].behavior != "BLOCKING":
            await self.peer.send(
                messages.content(generationComplete=True), messages.turn_complete()
            )

    async def speak(self, words, status, seconds=0.2):
        await self.peer.send(*[messages.audio(100)] * int(seconds * 10), {})
        await asyncio.sleep(0.2)
        await self.peer.send(messages.audio(40, words))
        await asyncio.sleep(0.1)
        await self.peer.send(messages.content(generationComplete=True))
        await self.peer.send(messages.turn_complete(status))

    async def interrupted_speech(self):
        await self.peer.send(*[messages.audio(100)] * 25)
        await asyncio.sleep(0.8)
        await self.peer.send(messages.content(interrupted=True), messages.turn_complete(self.idle))
        await asyncio.sleep(2)


async def record(name, *variants, model=STANDARD, source="record"):
    """The trace of each variant's call, made by `record`, its `proxy`, or `instrument`."""
    async with LiveServer(lambda peer: Model(peer).play()) as server:
        environment = {"GOOGLE_API_KEY": DUMMY_KEY, "PYTHONPATH": str(HERE.parent)}
        environment |= {"GOOGLE_GEMINI_BASE_URL": server.url, **trusting(server)}
        program, *arguments = *command(name), model, *variants
        argv = {
            "record": (*RECORD, "--", program),
            "proxy": (*RECORD, "--proxy", "--upstream", server.url, "--", program),
            "instrument": (program, "-c", _INSTRUMENTED),
        }[source]
        result = await run(*argv, *arguments, environment=environment)
    print(result.stderr)
    assert result.code == 0 and result.stdout.count(GOODBYE) == len(variants)
    assert "cannot follow" not in result.stderr and "the call is not affected" not in result.stderr
    recorded = traces()
    assert len(recorded) == len(variants)
    return {call_ids(trace)[-1].removeprefix("call-"): trace for trace in recorded}


def parts(trace, *kinds):
    return [part for event in trace.events for part in event.parts if isinstance(part, kinds)]


def call_ids(trace):
    return [call.id for call in parts(trace, p.ToolCall)]
