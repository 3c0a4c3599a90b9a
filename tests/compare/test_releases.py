"""Choosing and judging releases, on made-up rows, since the statistics need many calls."""

import json
import random

import duckdb
import pytest

from tests.compare.made_up import fleet, verdicts
from tests.index.calls import dropped, healthy, raises, tool_fails, write_call
from tests.logs import STANDARD, Log
from tracekit.compare.choosing import choose
from tracekit.compare.triage import triage


def judged(**how):
    db = fleet(duckdb.connect(), **how)
    return triage(db, choose(db, "release"))


def test_one_fault_spread_over_many_tools_is_worse():
    found = judged(fault="is_after AND i % 11 = 0", tool="'tool' || i % 12")
    assert {one.change.verdict for one in found.groups} == {"same"}
    assert (found.regressed, verdicts(found)) == (True, {"a-rule", "errors", "bad_outcomes"})


@pytest.mark.parametrize(
    ("how", "worse"),
    [
        ({"ms": "1.5"}, {"first_audio_ms"}),
        ({"ms": "if(i % 7 = 0, 6, 1)"}, {"first_audio_ms"}),
        ({"usd": "1.6"}, {"cost_usd"}),
        ({"ms": "0.5"}, set()),
        ({"ms": "1.04", "usd": "1.04", "calls": 40_000}, set()),
    ],
)
def test_latency_and_cost_are_worse_if_it_is_no_luck_and_can_be_noticed(how, worse):
    found = judged(**how)
    assert (verdicts(found), found.regressed) == (worse, bool(worse))


@pytest.mark.parametrize(
    ("how", "trait"),
    [
        ({"fault": "region = 3 AND luck < 0.7"}, "tag region=3"),
        ({"fault": "sdk = 'sdk/2' AND luck < 0.3"}, "SDK sdk/2"),
        ({"fault": "model = 'model1' AND luck < 0.3"}, "model model1"),
        ({"fault": "hash(i, 7, 0) % 3 = 0 AND luck < 0.5"}, "called tool7"),
        ({"fault": "NOT compresses AND luck < 0.4"}, "setup lacks compression"),
        ({"fault": "luck < 0.1", "age": "600000"}, "connection 10 min old or more"),
    ],
)
def test_a_group_says_what_its_calls_share(how, trait):
    assert [one.text for one in judged(**how).groups[0].shared] == [trait]


def test_two_halves_of_one_release_show_no_cause_and_no_regression():
    """integration/test_noise.py counts how often they do, over many more."""
    for seed in range(3):
        found = judged(seed=seed, fault="luck < 0.2", tool="'tool' || i % 5")
        assert (found.regressed, [one.shared for one in found.groups]) == (False, [[]] * 5)


@pytest.mark.parametrize(
    ("release", "calls", "expected"),
    [
        (
            "CASE WHEN i > 395 THEN 'dev' WHEN is_after THEN 'new' ELSE 'old' END",
            400,
            ("old", "new"),
        ),
        (
            "CASE WHEN i % 500 = 7 THEN 'dev' WHEN is_after THEN 'new' ELSE 'old' END",
            20_000,
            ("old", "new"),
        ),
        (
            "if(i > 3000 AND i % 30 = 0, 'canary', if(i > 900, 'new', 'old'))",
            4000,
            ("new", "canary"),
        ),
        ("CASE WHEN i > 39 THEN 'dev' WHEN i > 19 THEN 'new' ELSE 'old' END", 46, ("old", "new")),
        ("if(is_after OR i < 2, 'a-new', 'old')", 400, ("old", "a-new")),
        ("if(is_after, '1.4', '1.5')", 400, ("1.4", "1.5")),
    ],
)
def test_releases_are_chosen_by_traffic(release, calls, expected):
    assert choose(fleet(duckdb.connect(), calls=calls, release=release), "release")[1:3] == expected


def test_a_window_inside_a_rolling_deploy_does_not_swap_them(cli):
    dice = random.Random(0)
    for number in range(22):
        new = number >= 4 and number % 2 == 0
        log = raises() if new else healthy(wait=dice.randint(50, 90))
        write_call(log, number, hours=number, tags={"release": "0e4f5a6" if new else "a1b2c3d"})
    result = cli("triage", "--by", "release", "--since", "2026-03-01T04:00")
    assert result.exit_code == 1
    assert "Baseline a1b2c3d (9 calls), candidate 0e4f5a6 (9 calls)" in result.stdout
    for flags in ("--baseline 0e4f5a6", "--candidate a1b2c3d"):
        result = cli("triage", "--by", "release", *flags.split())
        assert (result.exit_code, result.stdout[:4]) == (0, "GONE")
    for flags, cause in [
        ("--by release --baseline 9", "they have a1b2c3d, 0e4f5a6"),
        ("--baseline 9", "add --by"),
    ]:
        result = cli("triage", *flags.split())
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_it_says_when_a_release_has_too_few_calls_to_judge(cli):
    for number in range(3):
        write_call(healthy(), number, tags={"release": "1.5" if number else "1.4"})
    assert "1.4 has too few calls" in cli("triage", "--by", "release").stdout


def test_a_bad_outcome_is_a_group_unless_an_error_explains_it(cli):
    write_call(tool_fails(), 1), write_call(dropped(), 2), write_call(raises(), 3)
    write_call(Log(STANDARD).user().say(), 4, finished=False)
    found = json.loads(cli("triage", "--format", "json").stdout)
    assert [(one["rule"], one["tool"]) for one in found["groups"]] == [
        ("abnormal-close", None),
        ("call-unanswered", "refund"),
        ("cut_off", None),
        ("tool_failed", "refund"),
    ]


def test_a_field_of_a_real_setup_is_a_trait(cli):
    for number in range(24):
        setup = {"generationConfig": {"temperature": 2 if number % 2 else 1}}
        log = Log(STANDARD, **setup).user().say().turn()
        write_call(log.close("server", 1011) if number % 2 else log.close(), number)
    shared = "in common: setup has generationConfig.temperature=2 (100.0% of these calls, 0.0% of"
    assert shared in cli("triage").stdout
