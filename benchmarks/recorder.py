"""What recording adds to the CPU of a real SDK client, with the server in another process.

CPU is the whole client process, writer thread included, from when every call is connected until
its trace is signed. A recorded client watches `busy` and `pending`, with places in code on. The
clients take turns at the same short rounds of calls, in an order that reverses each time, so that
no two run together and a drift in the machine's speed favours none. A row is the less favourable
of the total over all rounds and the median round. Its name gives the middle half of the rounds.
"""

from pathlib import Path
from statistics import median, quantiles

import tracekit
from benchmarks.live_calls import FLAT_OUT, Client, Round, clients
from benchmarks.rows import Row
from tracekit.trace.format.sealing import public_seal_key
from tracekit.trace.keys import key_text

REAL_TIME = [Round(20, 1.5, first=20 * turn) for turn in range(30)]
_FLAT_OUT = [Round(1, 20, FLAT_OUT, first=turn) for turn in range(100)]
_LEVELS = {
    "hashed": ({}, 1.1),
    "sealed": ({"seal_to": key_text("seal-public", public_seal_key(bytes(32)))}, 1.3),
    "full": ({"content": "full"}, 1.3),
}


def in_turn(players: list[Client], rounds: list[Round]) -> list[list]:
    """Each client's result in each round."""
    results = {client: [] for client in players}
    for turn, round_ in enumerate(rounds):
        for client in reversed(players) if turn % 2 else players:
            results[client].append(client.run(round_))
    return list(results.values())


def cpu_row(what: str, recorded: list[float], bare: list[float], target: float | None) -> Row:
    ratios = [one / other for one, other in zip(recorded, bare, strict=True)]
    low, _, high = quantiles(ratios)
    worse = max(sum(recorded), median(ratios) * sum(bare))
    return Row(f"{what} (rounds {low:.2f}× to {high:.2f}×)", worse, sum(bare), "s", target)


def run(scratch: Path) -> list[Row]:
    rows = []
    with clients(scratch) as client:
        players = [
            client(),
            *(client(dir=scratch / "traces", **how) for how, _ in _LEVELS.values()),
        ]
        in_turn(players, [Round(2, 20, FLAT_OUT)])  # imports and keys are not paid for each call
        for what, rounds in ("20 real-time calls", REAL_TIME), ("one call flat out", _FLAT_OUT):
            bare, *recorded = ([one.cpu_s for one in side] for side in in_turn(players, rounds))
            for (level, (_, target)), seconds in zip(_LEVELS.items(), recorded, strict=True):
                rows.append(cpu_row(f"client CPU, {what}, {level}", seconds, bare, target))
    assert not any(one.rule == "trace-gap" for one in tracekit.check(scratch / "traces").findings)
    return rows
