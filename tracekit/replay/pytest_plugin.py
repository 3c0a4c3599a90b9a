"""The `tracekit_server` fixture. Every pytest run loads this file, so it loads nothing more."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tracekit.replay.fixture import Server


@pytest.fixture
def tracekit_server(tmp_path: Path) -> Iterator["Server"]:
    """A local Live server. Two of its methods are blocks that give a real `genai.Client`:

    async with tracekit_server.replay("tests/traces/refund.jsonl", speed=5) as client: ...
    async with tracekit_server.scenario("burst", tool="refund", args={...}) as client: ...

    When the block ends, the client's faults fail the test. To search many orders of events:

    tracekit_server.explore(agent, tool="refund", args={...})  # async def agent(client)
    """
    from tracekit.replay.fixture import Server
    from tracekit.replay.harness.variables import no_server

    with no_server():  # a task may outlive its block
        yield Server(tmp_path / "tracekit")
