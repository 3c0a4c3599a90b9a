import json
import sys
from pathlib import Path

import pytest

from tests.logs import STANDARD, THINKING, Log
from tests.replay.explore.sample_clients import (
    FOLDER,
    REFUND,
    TOOLS,
    Agent,
    explored,
    right,
    steps,
    verdict,
    wrong,
)
from tracekit.errors import TracekitError
from tracekit.replay.explore.recorded import RecordedCall, read_call
from tracekit.replay.script.scenarios import load_scenario
from tracekit.settings import Settings
from tracekit.trace.source import open_source

FLAGS = ("--tool", "refund", "--args", '{"invoice_id": "INV-1"}')
IN_COMPANY = (
    "call: {a: {tool: refund, args: {invoice_id: INV-1}},"
    "b: {tool: lookup_invoice, args: {invoice_id: INV-2}}}"
)


def starting_with(text):
    """So that a test need not wait for the search to come upon an order."""
    return {"runs": 1, "recorded": RecordedCall(steps(text), (steps(text),), (), ())}


def test_the_command_saves_a_fault_that_test_then_fails_on(cli):
    client = ("--", sys.executable, FOLDER / "wrong.py", "BargeInKillsTools")
    search = ("explore", *FLAGS, "--runs", 2, "--seed", 6, "--format", "json", "--html", "a/b.html")
    result = cli(*search, *client)
    found = json.loads(result.stdout)
    [failure] = found.pop("failures")
    assert (result.exit_code, found) == (1, {"runs": 2, "seed": 6})
    assert list(failure) == ["rule", "message", "at", "steps", "scenario", "trace"]
    assert failure["message"].startswith("When refund is called and the caller interrupts")
    assert failure["steps"] == len(load_scenario(Path(failure["scenario"])).steps) == 3
    assert failure["at"][0]["file"].endswith("agent.py")
    assert list(Path("traces").absolute().iterdir()) == [Path(failure["trace"])]
    assert result.stderr.startswith("The client will really run refund, ")
    assert "virtual clock" in result.stderr
    assert Path("a/b.html").stat().st_size
    assert f"tracekit test --scenario {failure['scenario']} --tool refund" in result.stderr


async def test_a_saved_fault_is_tried_first_until_it_is_fixed():
    first = await explored(
        wrong.CancelExpectsAnOpenCall,
        **starting_with(
            "say: Hi, {call: a, tool: refund}, await: results, {cancel: a, may_cross: true}"
        ),
    )
    again = await explored(wrong.CancelExpectsAnOpenCall, seed=2, runs=1)
    [failure], [repeated] = first.failures, again.failures
    assert (failure.rule, failure.at[0].function) == ("crash", "on_cancellation")
    assert "KeyError" in failure.message
    assert (repeated.scenario, repeated.message) == (failure.scenario, failure.message)
    assert (await explored(Agent, runs=1)).failures == []
    assert (await explored(wrong.CancelExpectsAnOpenCall, runs=1, skip=["crash"])).failures == []


async def test_a_call_that_gets_another_calls_result_is_a_fault():
    found = await explored(wrong.AnswersInOrderOfArrival, **starting_with(IN_COMPANY))
    [failure] = found.failures
    assert (failure.rule, len(failure.steps)) == ("wrong-result", 3)
    assert failure.at[0].function == "respond"
    assert (await verdict(failure.scenario, wrong.AnswersInOrderOfArrival)).result == "fail"
    assert (await verdict(failure.scenario)).result == "pass"


async def test_a_result_that_another_tool_rightly_changed_is_no_fault():
    found = await explored(right.SharedBalance, **starting_with(IN_COMPANY))
    assert (found.failures, found.unconfirmed) == ([], [])


async def test_two_bugs_are_two_faults():
    class Both(wrong.BargeInKillsTools, wrong.WholeSecondsOnly):
        pass

    orders = steps("{call: a, tool: refund}, turn: interrupted"), steps("go_away: 8.5")
    found = await explored(Both, tools=[REFUND], runs=2, recorded=RecordedCall((), orders, (), ()))
    assert sorted(one.rule for one in found.failures) == ["call-forgotten", "crash"]


async def test_a_fault_that_does_not_come_again_is_mentioned_and_not_saved():
    calls = []

    class FailsOnce(Agent):
        def on_call(self, call):
            calls.append(call)
            if len(calls) > 1:
                super().on_call(call)

    found = await explored(FailsOnce, tools=[REFUND], **starting_with("{call: a, tool: refund}"))
    assert (found.failures, found.unconfirmed) == ([], ["call-unanswered"])
    assert not Path("faults").exists()


@pytest.mark.parametrize("model", [THINKING, STANDARD])
async def test_a_correct_client_has_no_fault_and_leaves_nothing_behind(model):
    found = await explored(Agent, model, [REFUND], runs=4)
    assert (found.runs, found.failures, list(found.gaps())) == (4, [], [])
    assert found.transitions > found.states > 10
    assert not (Path("faults").exists() or Path("traces").exists())


async def test_a_production_call_is_shrunk_to_the_steps_that_matter_without_its_values():
    log = Log(THINKING)
    for number in range(3):
        log.user().say().call(f"c{number}", "refund", {"invoice_id": "PRIVATE"})
        log.turn("IN_PROGRESS").result(f"c{number}", "refund").say().turn("IDLE")
    log.user().call("x", "wipe").result("x", "wipe").call("c", "refund", {"invoice_id": "PRIVATE"})
    log.server({"serverContent": {"interrupted": True}}).turn("IDLE")
    source = open_source(log.write())
    recorded = read_call(source, TOOLS, Settings())
    assert [step.key for step in recorded.whole].count("caller") == 3
    assert ("PRIVATE" in repr(recorded), "wipe" in repr(recorded.whole)) == (False, False)
    found = await explored(wrong.BargeInKillsTools, tools=[REFUND], runs=4, recorded=recorded)
    assert [len(one.steps) for one in found.failures] == [3]
    assert "the recording's calls to wipe, which no --tool names" in found.text()
    with pytest.raises(TracekitError, match="allow them with --tool refund --tool wipe"):
        read_call(source, [], Settings())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("explore", "--tool", "a"), "give the client's command: tracekit explore"),
        (("explore", "--", "false"), "nothing was explored. The client never connected"),
        (("explore", "--out", "file", "--", "true"), "--out file is not a folder"),
        (("explore", "--from", "nowhere.jsonl", "--", "true"), "no such file"),
        (("explore", "--skip", "stuck-bussy", "--", "true"), "did you mean stuck-busy?"),
        (("test", "--skip", "bursts", "--", "true"), "did you mean burst?"),
        (("test", "--scenario", "burst", "--skip", "Burst", "--", "true"), "leaves no scenario"),
        (("test", "--scenario", "tool-failure", "--", "false"), "checked. It needs --tool"),
    ],
)
def test_what_cannot_be_done_exits_2_with_the_cause(cli, arguments, message):
    Path("file").touch()
    result = cli(*arguments)
    assert (result.exit_code, message in result.stderr.splitlines()[-1]) == (2, True)
