"""The tools that the user lets a scenario call."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracekit.protocol.shape import Json
from tracekit.replay.scenario import Scenario, Step


@dataclass(frozen=True)
class Tool:
    name: str
    args: Json | None = None
    failing_args: Json | None = None

    def args_for(self, step: Step) -> Json | str | None:
        """None if nobody gave any."""
        args = self.failing_args if step.args == "failing" else step.args
        return self.args if args is None else args


def tool_for(step: Step, tools: Sequence[Tool]) -> Tool | None:
    if isinstance(step.tool, str):
        return next((tool for tool in tools if tool.name == step.tool), None)
    return tools[(int(step.tool) - 1) % len(tools)] if tools else None


def unplayable(scenario: Scenario, tools: Sequence[Tool]) -> str | None:
    """What the user would have to give for the scenario to be played."""
    for step in scenario.steps:
        if step.action == "call":
            tool = tool_for(step, tools)
            if tool is None:
                return f"It needs --tool {step.tool if isinstance(step.tool, str) else 'NAME'}."
            if step.args == "failing" and tool.failing_args is None:
                return f"It needs --failing-args: arguments that make {tool.name} fail."
    return None
