"""Still there, gone or not reproduced."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import tracekit
from tests.logs import STANDARD, THINKING, Log, imported
from tests.replay import clients
from tracekit.replay.harness.function import FunctionRunner

REAL = '{"invoice_id": "INV-1"}'


def agent(bug=None, model=STANDARD, watches=True, called=None):
    """Its tool takes 3 s on a real invoice, and fails at once on any other."""

    async def client(sdk_client):
        async def work(call):
            (called if called is not None else []).append(call.args)
            real = call.args["invoice_id"].startswith("INV")
            await asyncio.sleep(3 * real)
            response = {"output": "done"} if real else {"error": "no such invoice"}
            answer = {"id": call.id, "name": call.name, "response": response}
            await session.send_tool_response(function_responses=answer)
            pending.pop(call.id, None)

        pending = {}
        async with sdk_client.aio.live.connect(
            model=model, config=clients.config(model)
        ) as session:
            if watches:
                tracekit.recording(session).watch(pending=pending.keys)
            await clients.typed(session)
            while True:
                async for message in session.receive():
                    for call in message.tool_call.function_calls if message.tool_call else ():
                        pending[call.id] = asyncio.create_task(work(call))
                    if message.tool_call_cancellation and bug != "ignores cancellations":
                        pending.pop("c1", asyncio.Future()).cancel()
                    if (
                        bug == "resets"
                        and message.server_content
                        and message.server_content.turn_complete
                    ):
                        while pending:
                            pending.popitem()[1].cancel()

    return client


def called():
    return Log(STANDARD).user().call("c1", "refund", json.loads(REAL)).app("state", pending=["c1"])


@pytest.fixture
def reset():
    log = called().wait(400).turn().app("state", pending=[]).wait(6000).close()
    return imported(log.write())


@pytest.fixture
def cancelled():
    log = called().wait(500).cancel().wait(2500).result("c1", "refund").wait(500).close()
    return imported(log.write())


@pytest.fixture
def replay(cli, monkeypatch):
    """`tracekit replay`, with a function in place of the command."""

    def run(trace, client, *flags):
        @asynccontextmanager
        async def runner(*_, **__):
            yield FunctionRunner(client, 20)

        monkeypatch.setattr("tracekit.cli.replay.Runner", runner)
        return cli("replay", trace, "--tool", "refund", *flags, "--", "client")

    return run


@pytest.fixture
def verdict(replay):
    def run(rule, *arguments):
        result = replay(*arguments, "--strict", "--format", "json")
        [found] = (one for one in json.loads(result.stdout)["original"] if one["rule"] == rule)
        assert result.exit_code == (found["status"] != "gone")
        return " ".join(filter(None, (found["status"], found["reason"], found["remedy"])))

    return run


def test_the_order_is_kept_when_a_placeholder_makes_the_tool_fail_at_once(verdict, reset):
    assert verdict("reset-on-turn-complete", reset, agent("resets")) == "still there"
    assert verdict("reset-on-turn-complete", reset, agent()) == "gone"
    assert len(list(Path("traces").iterdir())) == 3  # the original, and one for each replay


def test_what_needs_a_slow_tool_needs_real_arguments(verdict, replay, cancelled):
    rule, wrong = "response-after-cancel", agent("ignores cancellations")
    assert verdict(rule, cancelled, wrong) == (
        "not reproduced refund c1 was answered with an error before step 6 "
        "(toolCallCancellation c1), where it was still open. "
        "Its arguments were placeholders. Give real ones: --tool refund --args JSON"
    )
    assert verdict(rule, cancelled, agent()).startswith("not reproduced")
    assert verdict(rule, cancelled, wrong, "--args", REAL) == "still there"
    assert verdict(rule, cancelled, agent(), "--args", REAL) == "gone"
    lenient = replay(cancelled, wrong)
    assert lenient.exit_code == 0
    assert "not reproduced  response-after-cancel" in lenient.stdout
    assert "not shown to be fixed: 1." in lenient.stdout


def test_other_ways_to_miss_the_situation(verdict, reset):
    def missed(client):
        return verdict("reset-on-turn-complete", reset, client, "--args", REAL)

    async def absent(sdk_client):
        pass

    assert missed(agent(watches=False)).startswith("not reproduced The rerun lacks the signals")
    assert missed(agent(model=THINKING)).startswith(
        f"not reproduced The client asked for {THINKING}"
    )
    assert missed(absent).startswith("not reproduced The rerun ended before step 4.")


def test_sets_of_arguments_go_to_distinct_calls(replay):
    log, got = Log(STANDARD).user(), []
    for number, invoice in enumerate("aba"):
        log.call(f"c{number}", "refund", {"invoice_id": invoice}).result(f"c{number}", "refund")
    second = ("--tool", "refund", "--args", '{"invoice_id": "INV-2"}')
    replay(imported(log.write()), agent(called=got), "--args", REAL, *second)
    assert [one["invoice_id"] for one in got] == ["INV-1", "INV-2", "INV-1"]


def test_arguments_for_a_tool_that_is_never_called_are_refused(replay, reset):
    result = replay(reset, agent(), "--args", "{}", "--tool", "refnud", "--args", "{}")
    assert (result.exit_code, "never calls refnud; it calls refund" in result.stderr) == (2, True)


def test_a_replay_of_nothing_does_not_pass(replay):
    async def leaves(sdk_client):
        async with sdk_client.aio.live.connect(model=STANDARD):
            pass

    result = replay(imported(Log(STANDARD).wait(500).say().turn().write()), leaves)
    assert (result.exit_code, "The replay stopped. The client hung up" in result.stdout) == (
        1,
        True,
    )


async def test_the_fixture_keeps_the_order_and_warns_of_what_it_could_not(tracekit_server, reset):
    async def run(trace, client, **options):
        async with tracekit_server.replay(trace, **options) as sdk_client:
            await client(sdk_client)

    with pytest.raises(pytest.fail.Exception, match="still there: reset-on-turn-complete"):
        await run(reset, agent("resets"))
    late = imported(
        called().wait(500).cancel().wait(2500).result("c1", "refund").write("late.jsonl")
    )
    with pytest.warns(match=r'(?s)not reproduced: response-after-cancel.*args=\{"refund"'):
        await run(late, agent())
    with pytest.raises(pytest.fail.Exception, match="not reproduced"):
        await run(late, agent(), strict=True)
    await run(late, agent(), strict=True, args={"refund": json.loads(REAL)})
