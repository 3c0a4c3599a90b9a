"""Plays scripts to a client that is a function in this process."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from google import genai

from tracekit.replay.clock import loops
from tracekit.replay.harness.in_process import Block
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.runner import usual_reason
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.steps import Script

_T = TypeVar("_T")
Agent: TypeAlias = Callable[[genai.Client], Awaitable[object]]


class FunctionRunner:
    """`Runner`, for an `async def agent(client)`. Runs go one at a time, each on a new loop."""

    def __init__(self, agent: Agent, timeout: float) -> None:
        self._agent, self._timeout = agent, timeout
        self._reasons: list[str | None] = []

    @property
    def why_real_time(self) -> str | None:
        return usual_reason(self._reasons)

    async def run(
        self,
        script: Script,
        directions: Directions,
        folder: Path,
        tags: Iterable[tuple[str, str]] = (),
        follow_changes: bool = True,
        real_clock: bool = False,
    ) -> Outcome:
        ended: list[Outcome] = []
        with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
            block = Block(
                script,
                directions,
                Path(scratch),
                self._timeout,
                ended.append,
                tags=tags,
                follow_changes=follow_changes,
                catches=True,
                real_clock=real_clock,
            )
            on_a_new_loop(self._call(block))
            self._reasons.append(ended[0].why_real_time)
            return ended[0].kept_in(folder)

    async def _call(self, block: Block) -> None:
        async with block as client:
            await self._agent(client)


def on_a_new_loop(job: Coroutine[Any, Any, _T]) -> _T:
    """Blocks any loop that is running. The tasks that `job` leaves behind end with its own."""
    with loops.aside(), asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(job)
