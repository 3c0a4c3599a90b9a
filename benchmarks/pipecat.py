"""What recording, with the adapter's signals, adds to the CPU of a Pipecat agent.

The method is that of `recorder`. The agent has transports, a context and a tool, and no voice
detector, turn model or debug log: each would add to the baseline, and so flatter the ratio.
"""

import subprocess
from pathlib import Path

import tracekit
from benchmarks.live_calls import Round, clients
from benchmarks.recorder import cpu_row, in_turn
from benchmarks.rows import Row

_INTEGRATION = Path(__file__).parent.parent / "integration"
_AGENT = [str(_INTEGRATION / ".venv-pipecat/bin/python"), "-m", "benchmarks.pipecat_agent"]
_ROUNDS = [Round(10, 2, first=10 * turn) for turn in range(30)]


def run(scratch: Path) -> list[Row]:
    subprocess.run(["bash", _INTEGRATION / "install", "pipecat"], check=True)
    with clients(scratch, _AGENT) as client:
        players = [client(), client(dir=scratch / "traces")]
        in_turn(players, [Round(10, 1)])  # imports and keys are not paid for each call
        bare, recorded = ([one.cpu_s for one in side] for side in in_turn(players, _ROUNDS))
    events = (tracekit.load(path).events for path in (scratch / "traces").glob("*.jsonl"))
    kinds = {event.kind for trace in events for event in trace}
    assert {"tool_finished", "state", "hang_up"} <= kinds and "gap" not in kinds
    return [cpu_row("Pipecat agent's CPU, 10 real-time calls, hashed", recorded, bare, 1.05)]
