"""The suite's tools. Each answers from the task's own data, so every model gets the same."""

import asyncio
from dataclasses import dataclass

from tracekit.protocol.shape import Json


@dataclass
class Tool:
    name: str
    description: str
    parameters: Json  # a JSON schema
    side_effect: bool
    deadline: float  # seconds, after which the client should answer with an error
    _calls: list[Json]

    async def run(self, args: Json) -> Json:
        """Raises for a record that does not exist, and where the task has the backend fail."""
        known = next((one for one in self._calls if one.get("args") == args), None)
        if known is None:
            raise LookupError("there is no such record")
        await asyncio.sleep(known.get("seconds", 0.05))
        if "error" in known:
            raise RuntimeError(known["error"])
        result: Json = known.get("result", {})
        return result


def tools(suite: Json, task: Json) -> list[Tool]:
    return [_tool(name, about, task.get("calls") or []) for name, about in suite["tools"].items()]


def _tool(name: str, about: Json, calls: list[Json]) -> Tool:
    properties = about["parameters"]
    return Tool(
        name,
        about["description"],
        {"type": "object", "properties": properties, "required": list(properties)},
        bool(about.get("side_effect")),
        about.get("deadline", 8.0),
        [call for call in calls if call["tool"] == name],
    )
