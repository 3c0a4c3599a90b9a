import pytest

from tests.logs import STANDARD, THINKING
from tests.replay.explore.sample_clients import Agent, right, steps, verdict, wrong

BOTH = "call: {a: {tool: refund}, b: {tool: lookup_invoice, args: {invoice_id: INV-1}}}"
OWN_HANDLE = "send: {sessionResumptionUpdate: {newHandle: mine, resumable: true}}"
DROP = "close: 1006, await: reconnect"


@pytest.mark.parametrize(
    ("scenario", "kind", "reason"),
    [
        ("older-call-cancelled", wrong.CancelsTheNewest, "call-forgotten"),
        (
            "late-cancellation",
            wrong.CancelExpectsAnOpenCall,
            "crash: The client crashed with KeyError",
        ),
        ("interrupted-call", wrong.BargeInKillsTools, "call-forgotten"),
        ("shared-frame", wrong.UsageHidesTheStatus, "stuck-busy"),
        ("newest-handle", wrong.KeepsTheFirstHandle, "handle-outdated"),
        ("newest-handle", wrong.ForgetsTheHandleWhenUnresumable, "handle-outdated"),
        ("call-after-go-away", wrong.IgnoresCallsAfterGoAway, "call-unanswered"),
    ],
)
async def test_a_built_in_scenario_catches_what_the_search_finds_most(scenario, kind, reason):
    found = await verdict(scenario, kind)
    assert (found.result, found.reason[: len(reason)]) == ("fail", reason)


async def test_a_resumed_standard_model_stays_stuck_until_a_lost_call_gets_an_error():
    stuck = await verdict("dropped-connection", wrong.LeavesLostCallsOpen, STANDARD)
    assert (stuck.result, stuck.findings[0].rule) == ("fail", "session-stuck")
    assert stuck.findings[0].at[0].function == "run"
    assert (await verdict("dropped-connection", wrong.LeavesLostCallsOpen)).result == "pass"
    assert (await verdict("dropped-connection", model=STANDARD)).result == "pass"


async def test_a_turn_sent_to_a_stuck_model_comes_back_empty():
    class AsksInstead(wrong.LeavesLostCallsOpen, wrong.AsksAgainAfterResuming):
        pass

    found = await verdict("dropped-connection", AsksInstead, STANDARD)
    assert "lost-call-not-closed" in [one.rule for one in found.warnings]


@pytest.mark.parametrize(("level", "sent"), [("LOW", ["IN_PROGRESS", "IDLE"]), (None, [None])])
async def test_the_setup_decides_how_gemini_4_is_played(level, sent):
    statuses = []

    class Four(Agent):
        def config(self):
            thinking = {"thinking_config": {"thinking_level": level}} if level else {}
            return super().config() | thinking

        def on_content(self, content):
            statuses.extend([content.interaction_status] * bool(content.turn_complete))

    await verdict(steps("turn: continues, turn: ends"), Four, "gemini-4-live")
    assert statuses == sent


async def test_every_expectation_that_holds_passes():
    order = steps(
        f"{BOTH}, {{expect: {{watched: {{busy: true, pending: [b, a]}}}}, seconds: 0.1}},"
        "expect: {call: b, response: {output: {amount: 120}}}, {cancel: a},"
        "expect: {no_response: a}, finish: 0,"
        "expect: {watched: {busy: false, pending: [], playback_ms: 0}},"
        f"expect: {{handle: none}}, {OWN_HANDLE}, {DROP}, expect: {{handle: mine}},"
        "expect: {handle: latest}, say: Hello, expect: {watched: {busy: true}}"
    )
    found = await verdict(order)
    assert (found.result, found.reason) == ("pass", "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("call: a, expect: {call: a, response: {output: {refunded: 1}}}", '{"refunded":120}}.'),
        ("call: a, expect: {no_response: a}", "expects no response to refund call_a"),
        ("call: a, expect: {watched: {busy: false}}, finish: 1", "busy to be false, and got true"),
        ("call: a, expect: {watched: {pending: []}}", "pending to be [], and got [call_a"),
        (
            f"{OWN_HANDLE}, handle: new, {DROP}, expect: {{handle: mine}}",
            "expects mine, and got handle-",
        ),
    ],
)
async def test_an_expectation_that_does_not_hold_says_what_came(text, reason):
    found = await verdict(steps(text))
    assert (found.result, found.findings[0].rule) == ("fail", "expectation-failed")
    assert reason in " ".join((found.reason, *found.observed.remarks))


async def test_a_value_that_the_app_does_not_report_is_not_checked():
    found = await verdict(steps("expect: {watched: {busy: false}}"), right.Silent)
    assert (found.result, "does not report busy" in found.reason) == ("not checked", True)


@pytest.mark.parametrize(("time_left", "rules"), [(30, ["call-lost-on-disconnect"]), (5, [])])
async def test_a_call_lost_at_go_away_is_held_against_a_client_only_if_it_had_time(
    time_left, rules
):
    order = steps(f"call: a, pause: 0.5, go_away: {time_left}, await: reconnect")
    found = await verdict(order, wrong.LeavesAtOnceOnGoAway, THINKING)
    assert [one.rule for one in found.warnings] == rules
