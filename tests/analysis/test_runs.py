"""Taking routine frames a run at a time changes no result."""

import random

import pytest

from tests.logs import STANDARD, THINKING, Log, imported
from tests.rules.test_rules import MANUAL, silence
from tracekit.analysis.run import Analysis, check_source
from tracekit.lifecycle.state import initial
from tracekit.protocol.runs import Run
from tracekit.rules.catalogue import RULES
from tracekit.rules.engine.checker import Checker
from tracekit.settings import Settings
from tracekit.trace.source import open_source

# Short thresholds, so that timers fall inside runs.
SETTINGS = Settings(
    thresholds={"server-stall": 1500, "sample-rate-mismatch": 1000, "silent-audio": 100}
)


def routine(log, dice):
    gap, peak = dice.choice([20, 100, 100, 700]), dice.choice([0, 60, 400, 8000, 8000])
    size, speaking, hushed = (
        dice.choice([640, 3200, 9600]),
        dice.random() < 0.3,
        dice.random() < 0.3,
    )
    for _ in range(dice.choice([1, 3, 18])):
        log.wait(gap).mic(size, peak if dice.random() < 0.9 else 60)
        if speaking and dice.random() < 0.5:
            (log.server(silence(60)) if hushed else log.say(60)).server({})


def conversation(seed):
    dice = random.Random(seed)
    model = dice.choice([STANDARD, THINKING, *["gemini-3.1-flash-live-preview"] * 3])
    log = Log(model, **dice.choice([{}, {}, {}, MANUAL]))
    moves = [
        *(log.user, log.heard, log.done, log.turn, log.turn, log.interrupted, log.call, log.result),
        lambda: log.wait(dice.choice([1600, 4500])),
        lambda: log.on(dice.choice([1, 1, 2])),
        lambda: log.app("state", busy=False, playback_ms=0, read=len(log.lines) - 3),
        lambda: log.client({"realtimeInput": {dice.choice(["activityStart", "activityEnd"]): {}}}),
        lambda: log.client({"realtimeInput": {"audioStreamEnd": True}}),
    ]
    for _ in range(16):
        routine(log, dice) if dice.random() < 0.55 else dice.choice(moves)()
    return log.wait(dice.choice([10, 4000])).close()


def results(analysis):
    report = analysis.report()
    evidence = [finding.evidence for finding in report.findings]
    measured = analysis.measures(), analysis.silences(), analysis.summary()
    return report, evidence, measured, analysis.state


def compare(seed):
    source = open_source(imported(conversation(seed).write(), str(seed)))
    assert any(isinstance(item, Run) for item in source.events_and_runs())
    one_by_one = Analysis(source, SETTINGS)
    taken = []
    for event in source.events():
        one_by_one.feed(event)
        taken += one_by_one.take_findings()
    assert results(Analysis(source, SETTINGS).run()) == results(one_by_one)
    report = check_source(source, SETTINGS)
    assert report == one_by_one.report()
    given = taken + one_by_one.provisional_findings()
    assert sorted((one.seq, one.rule) for one in given) == [
        (one.seq, one.rule) for one in report.findings
    ]


@pytest.mark.parametrize("seed", range(40))
def test_runs_give_the_same_findings_measures_and_state(seed):
    compare(seed)


def test_no_rule_makes_the_checker_go_frame_by_frame():
    assert [name for name, rule in RULES.items() if rule.frame_by_frame] == []
    source = open_source(imported(Log(STANDARD).voice(5000).write()))
    checker, fed = Checker(initial(), RULES.values(), {}), 0
    for item in source.events_and_runs():
        for piece in checker.split(item) if isinstance(item, Run) else [item]:
            fed += 1
            checker.feed(piece) if isinstance(piece, tuple) else checker.feed_steady(piece)
    assert fed < 8
