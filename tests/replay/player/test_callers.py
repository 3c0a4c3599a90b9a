"""Playing both ends of a server."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from google import genai
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from tests.logs import ROOT
from tests.replay.running import played
from tracekit.errors import TracekitError
from tracekit.protocol.caller.dialects import PCM
from tracekit.replay.explore.generate import Generator
from tracekit.replay.explore.grammar import Grammar
from tracekit.replay.judge.findings import check, failing
from tracekit.replay.judge.tester import for_tools
from tracekit.replay.model.messages import STANDARD
from tracekit.replay.script.scenarios import as_yaml, find_scenarios, load_scenario
from tracekit.replay.script.steps import DelaySetup, HangUp, Script
from tracekit.settings import Settings

FOLDER = ROOT / "samples" / "bridges"
SAME_NAMES = ("right", "wrong")  # as in samples/clients
with patch.object(sys, "path", [str(FOLDER), *sys.path]):
    clients = {name: sys.modules.pop(name) for name in SAME_NAMES if name in sys.modules}
    import plain_websockets
    import wrong

    del sys.modules["right"], sys.modules["wrong"]
    sys.modules |= clients


def bridge(kind):
    async def answer(socket):
        await kind(plain_websockets.Browser(socket)).run()

    return listening(answer)


def listening(answer):
    async def app(sdk_client=None):
        async with serve(answer, "127.0.0.1", 8765) as server:
            await server.serve_forever()

    return app


@pytest.mark.parametrize(
    ("scenario", "kind", "rule"),
    [
        ("caller-interrupts", wrong.NeverFlushes, "stale-playback"),
        ("caller-hangs-up", wrong.OutlivesTheCaller, "session-outlives-caller"),
        ("hangs-up-at-once", wrong.OutlivesTheCaller, "session-outlives-caller"),
        ("model-is-gone", wrong.SilentWhenTheModelIsGone, "caller-left-in-silence"),
        ("several-parts", wrong.PlaysOnlyTheFirstPart, "speech-lost"),
        ("speaks-at-once", wrong.LosesTheFirstWords, "caller-audio-lost"),
        ("second-caller", wrong.SpeaksToTheNewestCaller, "crossed-calls"),
    ],
)
async def test_a_scenario_and_the_replay_of_its_trace_tell_a_wrong_bridge_from_a_right_one(
    tracekit_server, scenario, kind, rule
):
    with pytest.raises(pytest.fail.Exception, match=rule) as failure:
        async with tracekit_server.scenario(scenario):
            await bridge(kind)()
    trace = str(failure.value).partition("Trace: ")[2].splitlines()[0]
    with pytest.raises(pytest.fail.Exception, match=f"still there: {rule}"):
        async with tracekit_server.replay(trace, strict=True):
            await bridge(kind)()
    for block in (tracekit_server.scenario(scenario), tracekit_server.replay(trace, strict=True)):
        async with block:
            await bridge(wrong.Call)()


async def test_leaving_in_the_middle_of_a_burst_is_found_to_be_slow(tracekit_server):
    async def leaves_at_once(socket):
        async def forward(session):
            async for pcm in socket:
                await session.send_realtime_input(audio={"data": pcm, "mime_type": "audio/pcm"})

        while True:
            async with genai.Client().aio.live.connect(model=STANDARD) as session:
                forwarding = asyncio.create_task(forward(session))
                while not (message := await anext(session.receive())).go_away:
                    await socket.send(message.data or b"")
                forwarding.cancel()

    with pytest.raises(pytest.fail.Exception, match="slow-close"):
        async with tracekit_server.scenario("go-away-mid-reply"):
            await listening(leaves_at_once)()
    async with tracekit_server.scenario("go-away-mid-reply"):
        await bridge(wrong.Call)()


async def test_an_app_that_ignores_the_caller_is_told_what_was_sent_and_what_came_back(
    tracekit_server,
):
    async def wants_json(socket):
        await socket.recv()
        await socket.send(json.dumps({"chime": "AAAA" * 99, "error": "send start first"}))
        await socket.close(1003)

    said = "never connected.*binary frame of 3,?200 bytes.*send start first.*1003.*--caller"
    with pytest.raises(TracekitError, match=said):
        async with tracekit_server.scenario("long-reply"):
            await listening(wants_json)()


def wants_other_frames(dies):
    """It connects to the model at once, and takes only text from the caller."""

    async def answer(socket):
        async with genai.Client().aio.live.connect(model=STANDARD) as session:
            async for frame in socket:
                if dies or isinstance(frame, str):
                    await session.send_realtime_input(text=json.loads(frame)["text"])

    return listening(answer)


@pytest.mark.parametrize("dies", [False, True])
async def test_an_app_that_wants_other_frames_gets_no_verdict_on_a_guessed_dialect(
    tracekit_server, dies
):
    said = "passed none of its audio on.*binary frame of 3,200 bytes.*--caller twilio.*--caller pcm"
    with pytest.raises(TracekitError, match=said):
        async with tracekit_server.scenario("delayed-success"):
            await wants_other_frames(dies)()


async def test_an_app_that_passes_no_audio_on_is_judged_once_its_dialect_is_named():
    [scenario] = find_scenarios("delayed-success")
    outcome = await played(for_tools(scenario, ()), wants_other_frames(False), tools=(), caller=PCM)
    assert outcome.observed.started
    assert "The caller sent a binary frame" in outcome.observed.unheard


async def test_a_client_that_the_app_makes_itself_is_recorded_only_within_the_block():
    [scenario], made = find_scenarios("newest-handle"), []

    async def app(sdk_client):
        made.append(genai.Client())
        async with made[0].aio.live.connect(model=STANDARD) as session:
            await session.send_realtime_input(text="Hello.")
            async for _ in session.receive():
                pass

    outcome = await played(scenario, app, tools=())
    [fault] = failing(check(outcome, Settings()).report, "error")
    assert (fault.rule, fault.at[0].file.endswith("test_callers.py")) == ("no-reconnect", True)
    assert "connect" not in vars(made[0].aio.live)


async def test_a_slow_connection_is_slow_to_open_too():
    """An app that has the socket before setupComplete could otherwise never be found unready."""
    opened = []

    async def answer(socket):
        began = time.monotonic()
        url = os.environ["TRACEKIT_PLAIN_URL"].replace("http", "ws") + "/BidiGenerateContent"
        async with connect(url):
            opened.append(time.monotonic() - began)

    await played(Script("slow", (DelaySetup(1.5), HangUp("politely"))), listening(answer), tools=())
    assert opened[0] >= 0.7


def test_a_route_that_is_named_after_a_network_is_called_in_its_dialect(cli):
    app = ("--", sys.executable, FOLDER / "bridge.py")
    assert cli("test", "--scenario", "long-reply", "--call", "/twilio", *app).exit_code == 0
    wrong = cli("test", "--scenario", "long-reply", "--call", "/nowhere", *app)
    assert (wrong.exit_code, "HTTP 403" in wrong.stderr) == (2, True)
    assert "supervision.py" not in wrong.stderr


def test_routes_are_listed_with_their_commands_and_what_cannot_apply_is_left_out(cli):
    app = ("--", sys.executable, FOLDER / "bridge.py")
    several = cli("test", *app)
    assert several.exit_code == 2
    assert "\n  tracekit test --call /twilio --caller twilio -- " in several.stderr
    Path("pyproject.toml").write_text('[tool.tracekit]\ncall = "/ws"\n')
    kept = ("delayed-success", "tool-failure", "undeclared-tool")
    others = [one["name"] for one in json.loads(cli("test", "--list", "--format", "json").stdout)]
    skip = ",".join(name for name in others if name not in kept)
    result = cli("test", "--skip", skip, "--strict", "--format", "json", *app)
    found = json.loads(result.stdout)
    assert (result.exit_code, [one["result"] for one in found["scenarios"]]) == (0, ["pass"])
    assert [one["name"] for one in found["not_applicable"]] == [*kept[1:]]


def test_the_search_makes_the_callers_moves_only_for_a_server_and_can_save_them():
    def keys(grammar):
        generator, found = Generator(grammar, [], 1), set()
        for number in range(40):
            order = generator.order()
            assert grammar.repaired(order) == order
            if not (own := {step.key for step in order}) <= found:
                Path(f"{number}.yaml").write_text(as_yaml(Script("saved", order, "Saved.")))
                assert load_scenario(Path(f"{number}.yaml")).steps == order
            found |= own
        return found

    moves = {"speak", "hang_up", "second_caller", "read_slowly", "refuse", "delay_setup"}
    assert keys(Grammar(False, has_caller=True, dialled=True)) >= moves
    assert not keys(Grammar(False, has_caller=True)) & moves
