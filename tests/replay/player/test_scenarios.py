from functools import partial
from pathlib import Path

import pytest

from samples.agent.bugs import BUGS
from tests.logs import STANDARD, THINKING
from tests.replay import clients
from tests.replay.running import REFUND, in_turn, played, problem, reference, tested, together
from tracekit.errors import TracekitError
from tracekit.replay.judge.verdict import judge
from tracekit.replay.script.scenarios import BUILT_IN, find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.settings import Settings

MODELS = (THINKING, STANDARD)
WITH_NO_CALLER = [
    one for one in BUILT_IN if {"caller", "server"}.isdisjoint(find_scenarios(one)[0].needs)
]
DROP = "close: 1006, await: reconnect"
LOOKUP = Tool("lookup_invoice", REFUND.args, REFUND.failing_args)

# How each variant's verdict begins, on extended thinking and on the standard model.
REASONS = {
    "delayed-success": ("reset-on-turn-complete: The app went ready", "reset-on-turn-complete"),
    "progress-speech": ("reset-on-turn-complete: The app dropped lookup_invoice",) * 2,
    "caller-interrupts": ("stale-playback",) * 2,
    "tool-failure": ("completion-before-result",) * 2,
    "idle-before-result": ("completion-before-result",) * 2,
    "result-before-idle": ("reset-on-turn-complete: The app went ready", None),
    "duplicate-result": ("duplicate-execution",) * 2,
    "competing-actions": ("call-unanswered: lookup_invoice call_a",) * 2,
    "cancelled-call": ("response-after-cancel",) * 2,
    "burst": ("call-unanswered: lookup_invoice call_b",) * 2,
    "go-away": ("go-away-ignored",) * 2,
    "dropped-connection": ("result-across-reconnect",) * 2,
}


def shown(verdicts):
    return {name: f"{one.result} {one.reason}".strip() for name, one in verdicts.items()}


def results(verdicts):
    return {name: str(verdict.result) for name, verdict in verdicts.items()}


async def test_the_reference_agent_passes_every_scenario_on_both_models():
    runs = {
        (name, model): tested(name, reference(model, seconds=1.5))
        for name in WITH_NO_CALLER
        for model in MODELS
    }
    verdicts = await together(runs)
    assert shown(verdicts) == dict.fromkeys(runs, "pass")
    assert [one.message for verdict in verdicts.values() for one in verdict.warnings] == []


@pytest.mark.parametrize(
    "steps",
    [
        "call: a, turn: ends, await: results, {cancel: a, may_cross: true}, pause: 8",
        f"turn: ends, {DROP}, finish: 6, {DROP}, {DROP}, {DROP}",
    ],
    ids=["a cancelled result is never spoken", "reconnecting is not a quiet line"],
)
async def test_the_reference_agent_passes_rare_orders(steps):
    Path("rare.yaml").write_text(f"description: Rare.\nsteps: [await: user, {steps}]")
    verdict = await tested("rare.yaml", reference(STANDARD))
    assert (str(verdict.result), list(verdict.warnings)) == ("pass", [])


async def test_each_variant_fails_its_scenario_for_its_own_bug():
    assert list(BUGS) == list(REASONS) == list(BUILT_IN)[: len(BUGS)]
    expected = {
        (name, model): f"fail {reason}"
        for name, reasons in REASONS.items()
        for model, reason in zip(MODELS, reasons, strict=True)
        if reason
    }
    runs = {
        (name, model): tested(name, reference(model, BUGS[name], 2), [LOOKUP], 8)
        for name, model in expected
    }
    found = shown(await together(runs))
    assert {key: said[: len(expected[key])] for key, said in found.items()} == expected


NON_BLOCKING = ("progress-speech", "idle-before-result", "interrupted-call")
PLAIN = dict.fromkeys(WITH_NO_CALLER, "pass") | {
    "progress-speech": "not checked",
    "caller-interrupts": "not checked",
    "result-before-idle": "not checked",
    "cancelled-call": "not checked",
    "duplicate-result": "fail",
    "go-away": "fail",
    "dropped-connection": "fail",
    "shared-frame": "not checked",
    "newest-handle": "fail",
    "call-after-go-away": "fail",
}


async def test_plain_clients_fail_only_for_what_they_get_wrong():
    old = "gemini-3.1-flash-live-preview"
    leaves = dict.fromkeys(("go-away", "call-after-go-away"), "not checked")
    kinds = {
        "loop, thinking": (clients.plain(THINKING), {}),
        "loop, standard": (clients.plain(STANDARD), {}),
        "one answer": (clients.plain(THINKING, rounds=1), leaves),
        "one answer, blocking": (
            clients.plain(old, rounds=1, setup=clients.config(old, None)),
            leaves | dict.fromkeys(NON_BLOCKING, "does not apply"),
        ),
    }
    runs = {(kind, name): tested(name, kinds[kind][0]) for kind in kinds for name in PLAIN}
    expected = {(kind, name): (PLAIN | kinds[kind][1])[name] for kind, name in runs}
    assert results(await together(runs)) == expected


async def test_however_a_client_opens_and_ends_the_call_it_is_served():
    kinds = {
        "speech, then quiet": partial(clients.plain, opening=clients.microphone(5)),
        "a quiet room": partial(clients.plain, opening=clients.microphone(0)),
        "endless sound": partial(clients.plain, opening=clients.microphone(10**6)),
        "never speaks": partial(clients.plain, opening=clients.silent),
        "waits for a greeting": clients.greeted_first,
        "connects twice": clients.connects_twice,
        "reconnects after the end": clients.comes_back,
    }
    runs = {
        (kind, model): tested("delayed-success", client(model))
        for kind, client in kinds.items()
        for model in MODELS
    }
    assert shown(await together(runs)) == dict.fromkeys(runs, "pass")


async def test_a_call_and_its_turns_end_arrive_together_so_no_race_decides_the_verdict():
    assert (await tested("competing-actions", clients.quick_tasks(STANDARD))).result == "pass"


async def test_faults_that_the_wire_alone_shows():
    async def never(session, message):
        pass

    async def hang_up_on_turn_complete(sdk_client):
        config = clients.config(THINKING)
        async with sdk_client.aio.live.connect(model=THINKING, config=config) as session:
            await clients.typed(session)
            async for message in session.receive():
                if message.server_content and message.server_content.turn_complete:
                    return

    slow = clients.plain(THINKING, respond=partial(clients.answer, seconds=1.5))
    runs = {
        "mute": tested("delayed-success", clients.plain(THINKING, respond=never), timeout=5),
        "hangs up": tested("delayed-success", hang_up_on_turn_complete),
        "stalls": tested("burst", slow),
        "ignores cancel": tested("cancelled-call", slow),
        "stalls elsewhere": tested("idle-before-result", slow),
    }
    found = shown(await together(runs))
    assert found["mute"].startswith("fail call-unanswered: refund call_a")
    assert (
        found["hangs up"]
        == "fail left-at-turn-complete: The client hung up before the model had given its answer."
    )
    assert found["stalls"].startswith("fail receiver-stalled")
    assert found["ignores cancel"].startswith("fail response-after-cancel")
    assert found["stalls elsewhere"] == "pass"


async def test_a_client_that_leaves_at_the_first_turn_complete_is_told_so():
    once, names = clients.plain(STANDARD, rounds=1), ("delayed-success", "burst", "go-away")
    verdicts = await together({name: tested(name, once) for name in names})
    assert (
        verdicts["go-away"].reason
        == "no-reconnect: The client hung up after goAway, and did not reconnect."
    )
    first = verdicts["delayed-success"]
    assert results(verdicts) == dict.fromkeys(verdicts, "fail")
    assert "help: It left at a turnComplete" in first.details()
    caught = dict.fromkeys(first.caught, first.scenario)
    burst = judge(*find_scenarios("burst"), verdicts["burst"].outcome, Settings(), caught)
    assert shown({"": burst})[""] == "not checked It ended early, as in delayed-success."


async def test_a_client_that_stayed_mute_is_not_greeted_again():
    async def run(opening, greets):
        heard, [script] = [], find_scenarios("delayed-success")
        outcome = await played(script, clients.plain(STANDARD, opening, heard=heard), greets=greets)
        return problem(outcome), "Hello" in str(heard), outcome.observed.mute

    runs = run(clients.silent, True), run(clients.silent, False), run(clients.typed, True)
    first, second, speaks = await in_turn(*runs)
    assert (first, second, speaks[2]) == ((None, True, True), (None, False, False), False)


async def test_what_the_service_refuses_is_closed_with_1007():
    scheduled = partial(clients.answer, scheduling="INTERRUPT")
    minimal = {"thinking_config": {"thinking_level": "MINIMAL"}}
    faults = {
        "bad-thinking-level": clients.plain(THINKING, setup=minimal),
        "blocking-tool": clients.plain(THINKING, setup=clients.config(THINKING, "BLOCKING")),
        "scheduling-unsupported": clients.plain(THINKING, respond=scheduled),
    }
    runs = {rule: tested("burst", client) for rule, client in faults.items()}
    runs["fine"] = tested("burst", clients.plain(STANDARD, respond=scheduled))
    verdicts = await together(runs)
    assert verdicts.pop("fine").result == "pass"
    for rule, verdict in verdicts.items():
        assert (verdict.result, verdict.findings[0].rule) == ("fail", rule)
        assert '"code":1007' in verdict.outcome.traces[0].read_text()


async def test_only_named_tools_are_called_with_arguments_that_fit():
    heard = []
    parameters = {
        "type": "OBJECT",
        "properties": {"why": {"type": "STRING", "enum": ["late"]}, "note": {"type": "STRING"}},
        "required": ["why"],
    }
    setup = clients.config(STANDARD, parameters=parameters)
    setup["tools"][0]["function_declarations"].append({"name": "delete_account"})
    client = clients.plain(STANDARD, heard=heard, setup=setup)
    assert (await tested("competing-actions", client, [Tool("refund")])).result == "pass"
    calls = [call for one in heard if one.tool_call for call in one.tool_call.function_calls]
    assert [(call.name, call.args) for call in calls] == [("refund", {"why": "late"})] * 2
    with pytest.raises(TracekitError, match="no tool refnd; it has refund, delete_account"):
        await tested("burst", client, [Tool("refnd")])


async def test_a_tool_that_does_not_fail_is_not_checked():
    verdict = await tested("tool-failure", clients.plain(STANDARD), [Tool("refund", {}, {})])
    assert (verdict.result, verdict.reason[:19]) == ("not checked", "refund did not fail")
