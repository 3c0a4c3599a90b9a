import json
import random
from pathlib import Path

import pytest

from tests.index.calls import (
    answers_twice,
    dropped,
    healthy,
    raises,
    write_call,
)
from tests.logs import STANDARD, Log
from tracekit.compare import choosing, releases, statistics
from tracekit.compare.releases import Releases


@pytest.fixture
def triage(cli):
    def run(*arguments, exit_code=0):
        result = cli("triage", *arguments, "--format", "json")
        assert result.exit_code == exit_code, result.stderr
        return json.loads(result.stdout)

    return run


def test_three_planted_faults_are_three_groups_and_one_is_new(triage, cli):
    before = [raises(line=88), dropped("Request 9f3c10aa"), *[healthy()] * 10]
    after = [raises(line=91), dropped("Request 5551230987"), dropped("Request 6a4155512")]
    after += [*[answers_twice()] * 6, *[healthy()] * 3]
    for number, log in enumerate(before + after):
        write_call(log, number, hours=number, tags={"release": "1.9" if number < 12 else "1.10"})
    found = triage("--by", "Release", exit_code=1)
    assert (found["calls"], found["before"], found["after"]) == (24, "1.9", "1.10")
    assert {one["rule"]: one["change"] for one in found["groups"]} == {
        "call-unanswered": "same",
        "abnormal-close": "same",
        "duplicate-response": "new",
    }
    sizes = [one["calls"] for one in found["groups"]]
    assert sizes == sorted(sizes, reverse=True)
    assert cli("triage", "--by", "release").stdout.startswith("NEW error[duplicate-response]")


def test_a_group_has_its_share_sightings_trend_and_shortest_example(triage, cli):
    write_call(raises().wait(9000).app("note"), 1)
    shortest = write_call(raises(line=90), 2, hours=6)
    write_call(healthy(), 3, hours=6)
    write_call(healthy(), 4, hours=12)
    Path("traces/copy.jsonl").write_bytes(shortest.read_bytes())
    [group] = triage()["groups"]
    assert (group["rule"], group["tool"]) == ("call-unanswered", "refund")
    assert (group["calls"], group["share"]) == (2, 0.5)
    assert group["at"] == [{"file": "agent/billing.py", "line": 90, "function": "refund"}]
    assert (group["first_seen"][11:16], group["last_seen"][11:16]) == ("00:00", "06:00")
    assert group["trend"] == [1, *[None] * 5, 0.5, *[None] * 4, 0]
    assert group["command"] == f"tracekit view {shortest} --at {group['seq']}"
    assert cli("triage").stdout.endswith(f"Next: {group['command']}\n")


def test_another_tool_place_or_close_reason_is_another_cause(triage):
    logs = [raises(), raises(tool="charge"), raises(function="fetch"), answers_twice()]
    logs += [
        dropped("Deadline expired"),
        dropped("Overloaded, try 1"),
        dropped("Overloaded, try 2"),
    ]
    for number, log in enumerate(logs):
        write_call(log, number)
    assert [one["calls"] for one in triage()["groups"]] == [2, 1, 1, 1, 1, 1]
    chosen = triage("--rule", "abnormal-close")["groups"]
    assert [one["share"] for one in chosen] == [2 / 7, 1 / 7]


def test_of_two_parallel_calls_the_one_at_fault_names_the_group(triage):
    calls = [{"id": "c1", "name": "lookup", "args": {}}, {"id": "c2", "name": "refund", "args": {}}]
    log = Log(STANDARD).user().server({"toolCall": {"functionCalls": calls}}).result()
    write_call(log.wait(40_000).close(), 1)
    assert [one["tool"] for one in triage()["groups"]] == ["refund"]


def test_with_nothing_to_look_at_or_to_compare_it_says_so(cli):
    write_call(healthy(), 1, tags={"release": "1"})
    assert cli("triage").stdout == "No warning or error in 1 call.\n"
    for arguments, cause in [
        ("--tag release=2", "no trace passes"),
        ("--by release", "these calls have only 1"),
        ("--by relase", "compare by model, release"),
    ]:
        result = cli("triage", *arguments.split())
        assert (result.exit_code, cause in result.stderr) == (2, True)


def verdicts(calls, *pairs):
    compared = Releases("release", "a", "b", {"a": calls, "b": calls})
    changes = releases.changes(compared, [{"a": a, "b": b, "old": 5} for a, b in pairs])
    return [change and change.verdict for change in changes]


def test_each_verdict():
    pairs = (0, 20), (50, 120), (50, 65), (120, 50), (20, 0), (0, 2), (0, 0)
    assert verdicts(1000, *pairs) == ["new", "worse", "same", "better", "gone", "same", None]
    assert verdicts(10, (0, 5)) == ["new"]


def test_two_samples_of_one_release_seldom_show_a_regression():
    dice, rates = random.Random(0), (0.002, 0.01, 0.015, 0.03, 0.1, 0.3)

    def cases(rate):
        return sum(dice.random() < rate for _ in range(300))

    runs = [verdicts(300, *((cases(one), cases(one)) for one in rates)) for _ in range(400)]
    assert sum(bool({"new", "worse"} & {*run}) for run in runs) <= 400 * 0.015


def test_fishers_test_gives_the_textbook_figure():
    """The lady tasting tea: three of four cups right."""
    chance = statistics.chance_of_rise(statistics.share(1, 4), statistics.share(3, 4))
    assert chance == pytest.approx(17 / 70)


@pytest.mark.parametrize(
    ("by_first_call", "expected"),
    [
        (["1.10", "1.9.2", "1.9"], ["1.9", "1.9.2", "1.10"]),
        (
            ["1.5.0", "v1.5.0-rc10", "1.5.0rc2", "1.4.0"],
            ["1.4.0", "1.5.0rc2", "v1.5.0-rc10", "1.5.0"],
        ),
        (["build-12", "build-9"], ["build-9", "build-12"]),
        (["f3a9c01", "0b77e12"], ["f3a9c01", "0b77e12"]),
        (["9137710", "1270331"], ["9137710", "1270331"]),
    ],
)
def test_versions_go_by_their_numbers_and_commits_by_time(by_first_call, expected):
    assert (choosing.by_version(by_first_call) or by_first_call) == expected


def test_closes_are_one_group_however_their_ids_were_redacted(cli):
    for number, request in enumerate(("9f3c10aa", "a41555120", "f41555120", "Ann 4155 Lee")):
        write_call(dropped(f"Internal error. Request {request}"), number)
    [group] = json.loads(cli("triage", "--format", "json").stdout)["groups"]
    assert group["calls"] == 4
