"""The `tracekit_server` fixture. Every pytest run loads this file, so it loads nothing more."""

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tracekit.replay.fixture import Server


@pytest.fixture
def tracekit_server(tmp_path: Path) -> "Server":
    """A local Live server. Each of its methods is a block that gives a real `genai.Client`:

    async with tracekit_server.replay("tests/traces/refund.jsonl", speed=5) as client: ...
    async with tracekit_server.scenario("burst", tool="refund", args={...}) as client: ...

    When the block ends, the client's faults fail the test.
    """
    from tracekit.replay.fixture import Server

    return Server(tmp_path / "tracekit")
