"""The suite's tools. Each answers from the task's own data, so every model gets the same."""

import asyncio

from samples.agent.tools import Json, Tool


def tools(suite: Json, task: Json) -> list[Tool]:
    return [_tool(name, about, task.get("calls") or []) for name, about in suite["tools"].items()]


def _tool(name: str, about: Json, calls: list[Json]) -> Tool:
    committed: set[str] = set()

    async def run(args: Json, key: str) -> Json:
        known = next((one for one in calls if (one["tool"], one.get("args")) == (name, args)), None)
        if known is None:
            raise LookupError("there is no such record")
        await asyncio.sleep(known.get("seconds", 0.05))
        if "error" in known:
            raise RuntimeError(known["error"])
        committed.add(key)
        return known.get("result", {})

    async def undo(key: str) -> bool:
        happened = key in committed
        committed.discard(key)
        return happened

    properties = about["parameters"]
    return Tool(
        name,
        about["description"],
        {"type": "object", "properties": properties, "required": list(properties)},
        run,
        undo=undo if about.get("side_effect") else None,
        deadline=about.get("deadline", 8.0),
    )
