"""The tools that the user lets a scenario call."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracekit.protocol.shape import Json
from tracekit.replay.scenario import Scenario
from tracekit.replay.scenarios.steps import Request


@dataclass(frozen=True)
class Tool:
    name: str
    args: Json | None = None
    failing_args: Json | None = None

    def args_for(self, request: Request) -> Json | str | None:
        """None if nobody gave any."""
        args = self.failing_args if request.args == "failing" else request.args
        return self.args if args is None else args


def tool_for(request: Request, tools: Sequence[Tool]) -> Tool | None:
    if isinstance(request.tool, str):
        return next((tool for tool in tools if tool.name == request.tool), None)
    return tools[(int(request.tool) - 1) % len(tools)] if tools else None


def unplayable(scenario: Scenario, tools: Sequence[Tool]) -> str | None:
    """What the user would have to give for the scenario to be played."""
    for request in (request for step in scenario.steps for request in step.requests):
        tool = tool_for(request, tools)
        if tool is None:
            return f"It needs --tool {request.tool if isinstance(request.tool, str) else 'NAME'}."
        if request.args == "failing" and tool.failing_args is None:
            return f"It needs --failing-args: arguments that make {tool.name} fail."
    return None
