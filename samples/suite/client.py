"""The reference agent as a client of the suite. Write the like for an agent of your own."""

from samples.agent.agent import Agent
from samples.agent.tools import Json, Tool
from tracekit.suite.backend import Tool as SuiteTool
from tracekit.suite.caller import Call


async def client(call: Call) -> None:
    tools = map(_as_the_agents, call.tools)
    async with Agent(
        call.client, call.model, tools, instructions=call.instructions, tags=call.tags
    ) as agent:
        async for turn in call.turns():
            await agent.say(turn)
        await agent.settled()


def _as_the_agents(tool: SuiteTool) -> Tool:
    committed: set[str] = set()

    async def run(args: Json, key: str) -> Json:
        result = await tool.run(args)
        committed.add(key)
        return result

    async def undo(key: str) -> bool:
        happened = key in committed
        committed.discard(key)
        return happened

    return Tool(
        tool.name,
        tool.description,
        tool.parameters,
        run,
        undo if tool.side_effect else None,
        tool.deadline,
    )
