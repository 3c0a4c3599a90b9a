"""A/A simulations: both releases are one, and faults strike at random, whatever a call's traits."""

import duckdb
import pytest

from tests.compare.made_up import fleet
from tracekit.compare.choosing import choose
from tracekit.compare.triage import triage

RUNS = 150


@pytest.mark.parametrize(("calls", "share"), [(120, 0.3), (1500, 0.08)])
def test_noise_is_seldom_called_a_regression_or_a_cause(calls, share):
    alarms = causes = 0
    for seed in range(RUNS):
        with duckdb.connect(config={"threads": 1}) as db:
            fleet(db, calls, seed, fault=f"luck < {share}", tool="'tool' || floor(draw(12) * 6)")
            found = triage(db, choose(db, "release"))
        alarms += found.regressed
        causes += any(group.shared for group in found.groups)
    print(f"{alarms} false alarms and {causes} false causes in {RUNS} runs")
    assert (alarms <= RUNS * 0.02, causes <= RUNS * 0.01) == (True, True)
