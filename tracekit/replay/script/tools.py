"""The tools that the user lets a script call."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracekit.protocol.shape import Json
from tracekit.replay.script.steps import UNDECLARED, Request


@dataclass(frozen=True)
class Tool:
    name: str
    args: Json | None = None
    failing_args: Json | None = None

    def args_for(self, request: Request) -> Json | None:
        """None if nobody gave any."""
        if isinstance(request.args, str):
            return self.failing_args
        return self.args if request.args is None else request.args


def tool_for(request: Request, tools: Sequence[Tool]) -> Tool | None:
    if request.tool == UNDECLARED:
        return Tool(UNDECLARED, {}, {})
    if isinstance(request.tool, str):
        return next((tool for tool in tools if tool.name == request.tool), None)
    return tools[(int(request.tool) - 1) % len(tools)] if tools else None
