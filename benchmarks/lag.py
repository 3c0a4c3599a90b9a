"""How much later a busy event loop runs when its calls are recorded.

Lag is how late a 5 ms sleep wakes. The number of calls is first set so that the unrecorded loop is
70% busy. A recorded and an unrecorded client then take turns. The row has the unrecorded median of
the rounds' p99, and adds the larger of the median difference and the difference of the medians.
"""

from pathlib import Path
from statistics import median

from benchmarks.live_calls import FLAT_OUT, Round, clients
from benchmarks.recorder import in_turn
from benchmarks.rows import Row

_BUSY, _SECONDS, _ROUNDS = 0.7, 2.5, 20


def run(scratch: Path) -> list[Row]:
    with clients(scratch) as client:
        players, count = [client(), client(dir=scratch / "traces")], 30
        in_turn(players, [Round(2, 20, FLAT_OUT)])
        for _ in range(3):
            trial = players[0].run(Round(count, _SECONDS, lag=True))
            # Not the round's own length, which a loaded machine stretches without bound.
            count = round(count * _BUSY * _SECONDS / trial.loop_cpu_s)
        rounds = [Round(count, _SECONDS, first=count * turn, lag=True) for turn in range(_ROUNDS)]
        results = in_turn(players, rounds)
    busy = median(one.loop_cpu_s / _SECONDS for one in results[0])
    bare, recorded = ([one.lag_ms for one in side] for side in results)
    added = sorted(one - other for one, other in zip(recorded, bare, strict=True))
    usual = median(bare)
    what = f"loop lag p99, {count} calls, {busy:.0%} busy ({added[0]:+.1f} to {added[-1]:+.1f} ms)"
    return [Row(what, max(median(recorded), usual + median(added)), usual, "ms", 1 + 2 / usual)]
