"""`tracekit bisect`, with the real SDK, against local servers."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from tests.bisect.refusing import (
    INVALID,
    MODEL,
    PRIVATE,
    Refusing,
    has,
    is_malformed,
    refused_log,
    run_bisect,
    setup,
)
from tests.logs import Log, imported
from tracekit.bisect import run, service
from tracekit.replay.model.live_server import DUMMY_KEY

QUOTA = (1011, "You exceeded your current quota")
JSON = ("--yes", "--format", "json")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(service, "PAUSES", (0.01, 0.02))
    monkeypatch.setattr(run, "SHORTEST_WAIT", 0.2)
    return lambda judge: Refusing(judge, monkeypatch)


def refuses(*keys):
    return lambda sent: is_malformed(sent) or all(has(sent, key) for key in keys)


async def test_one_bad_keyword_among_eight_tools(server, cli):
    trace = imported(refused_log(setup([5], multipleOf=2)).write())
    async with server(refuses("multipleOf")) as service:
        result = await run_bisect(cli, trace, *JSON)
    found = json.loads(result.stdout)
    path = "tools[0].functionDeclarations[5].parameters.properties.days.items.multipleOf"
    assert (result.exit_code, found["culprits"]) == (1, [path])
    assert found["faults"] == [[{"path": path, "tool": "tool5"}]]
    assert found["attempts"] == len(service.connections) < 30


async def test_two_settings_that_fail_only_together_and_the_script_that_shows_them(server, cli):
    trace = imported(refused_log(setup()).write())
    async with server(refuses("temperature", "triggerTokens")) as service:
        result = await run_bisect(cli, trace, "--out", "report.py", input="y\n")
        attempts = len(service.connections)
        script = await asyncio.create_subprocess_exec(sys.executable, "report.py", stdout=-1)
        printed, _ = await script.communicate()
    assert result.stdout.splitlines()[-6:-3] == [
        "Refused only together:",
        "  generationConfig.temperature",
        "  contextWindowCompression.triggerTokens",
    ]
    assert attempts < 30
    assert script.returncode == 1 and INVALID in printed.decode()
    assert not has(service.connections[-1], "tools")
    assert not [word for word in ("tracekit", DUMMY_KEY) if word in Path("report.py").read_text()]


@pytest.mark.parametrize("content", [None, "hashed", "masked", "full"])
async def test_no_word_sound_or_handle_of_the_call_is_sent(content, server, cli):
    call = {"functionCall": {"name": "tool1", "args": {"invoice": "Marguerite"}}}
    log = Log(MODEL, **setup() | {"sessionResumption": {"handle": "overdue-handle"}})
    log.client({"clientContent": {"turns": [{"role": "model", "parts": [call]}]}})
    log.mic().mic().user("Is my sertraline overdue?").call().result().close("server", 1007, INVALID)
    keep = {"keep": ("tool1.args.invoice",)}
    trace = imported(log.write(), content=content, **keep) if content else log.write()
    async with server(lambda sent: None) as service:
        result = await run_bisect(cli, trace, "--yes")
    sent = service.connections[0]
    assert not [word for word in (*PRIVATE, "<", "textFacts") if word in json.dumps(sent)]
    assert [next(iter(one)) for one in sent[1:]] == [
        "clientContent",
        "realtimeInput",
        "clientContent",
    ]
    assert set(sent[2]["realtimeInput"]["audio"]["data"]) <= {"A", "="}
    assert len(sent[3]["clientContent"]["turns"][0]["parts"][0]["text"]) == 25
    assert sent[0]["setup"]["sessionResumption"] == {}
    assert result.exit_code == 0 and "did not come again" in result.stdout
    assert "its tool results" in result.stdout and "its resumption handle" in result.stdout


@pytest.mark.waits
async def test_a_frame_that_is_refused_after_the_setup(server, cli):
    log = Log(MODEL).user().client({"realtimeInput": {"activityStart": {}}})
    async with server(lambda sent: has(sent, "activityStart")):
        result = await run_bisect(cli, log.close("server", 1007, INVALID).write(), *JSON)
    assert json.loads(result.stdout)["culprits"] == ["realtimeInput.activityStart"]


async def test_a_refusal_in_an_error_frame_on_the_other_version_of_the_api(server, cli):
    error = {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": INVALID}}
    log = Log().client({"setup": {"model": MODEL, **setup()}}).server(error)

    def judge(sent):
        if "v1alpha" not in service.path:
            return 1007, 'Unknown name "proactivity"'
        return has(sent, "temperature") and error

    async with server(judge) as service:
        result = await run_bisect(cli, imported(log.write()), *JSON)
    assert json.loads(result.stdout)["culprits"] == ["generationConfig.temperature"]


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
async def test_it_says_where_it_will_connect_and_waits_for_a_yes(answer, server, cli):
    async with server(lambda sent: True) as service:
        result = await run_bisect(cli, refused_log(setup()).write(), input=answer)
        assert "connect to {}:{}".format(*service.address) in result.stderr
    assert result.exit_code == 2 and service.connections == []


async def test_a_quota_error_is_waited_out_and_blames_nothing(server, cli):
    def judge(sent):
        return QUOTA if len(service.connections) % 3 == 0 else has(sent, "triggerTokens")

    async with server(judge) as service:
        result = await run_bisect(cli, refused_log(setup()).write(), *JSON)
    assert json.loads(result.stdout)["culprits"] == ["contextWindowCompression.triggerTokens"]
    assert "Waiting" in result.stderr


async def test_a_setting_that_is_refused_with_a_quota_error_is_found(server, cli):
    async with server(lambda sent: has(sent, "temperature") and QUOTA):
        result = await run_bisect(cli, refused_log(setup(), QUOTA[1], 1011).write(), *JSON)
    assert json.loads(result.stdout)["culprits"] == ["generationConfig.temperature"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [(QUOTA, "try again later"), ((1007, f"API key not valid: {DUMMY_KEY}"), "your credentials")],
)
async def test_a_spent_quota_or_a_bad_key_ends_it_soon(answer, words, server, cli):
    async with server(lambda sent: answer) as service:
        result = await run_bisect(cli, refused_log(setup()).write(), "--yes")
    assert result.exit_code == 2 and words in result.stderr and DUMMY_KEY not in result.stderr
    assert len(service.connections) <= 3


async def test_a_model_that_is_not_found_is_the_culprit(server, cli):
    reason = f"models/{MODEL} is not found"
    async with server(lambda sent: (1008, reason)):
        result = await run_bisect(cli, refused_log({}, reason, 1008).write(), *JSON)
    assert json.loads(result.stdout)["culprits"] == ["model"]


async def test_the_attempts_are_bounded(server, cli, monkeypatch):
    monkeypatch.setattr(service, "MOST_ATTEMPTS", 5)
    async with server(refuses("temperature", "triggerTokens")) as refusing:
        result = await run_bisect(cli, refused_log(setup()).write(), *JSON)
    assert (result.exit_code, json.loads(result.stdout)["outcome"]) == (2, "out of attempts")
    assert len(refusing.connections) == 5


async def test_it_does_not_connect_for_a_healthy_call_or_a_file_that_it_cannot_write(server, cli):
    healthy = Log(MODEL).user().reply().close("server").write("healthy.jsonl")
    refused = refused_log(setup()).write()
    async with server(lambda sent: True) as service:
        for arguments, words in (
            ((healthy,), "nothing to bisect"),
            ((refused, "--out", "missing/report.py"), "cannot write"),
            ((refused, "--out", refused), "overwrite the trace"),
        ):
            result = await run_bisect(cli, *arguments, "--yes")
            assert result.exit_code == 2 and words in result.stderr
    assert service.connections == []
