import asyncio
import json
from collections import Counter
from contextlib import suppress

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

import tracekit
from tests.logs import CASES, SAMPLES, STANDARD, THINKING, Log, imported, rules_of
from tests.replay import clients
from tests.replay.running import faults, in_turn, problem, reference, replayed, rules, together
from tracekit.demo.agents import Correct, Naive
from tracekit.errors import TracekitError
from tracekit.replay.model import messages
from tracekit.replay.script.from_trace import read_recording
from tracekit.trace.source import open_source


def demo_agent(kind, model):
    async def client(sdk_client):
        async with sdk_client.aio.live.connect(
            model=model, config=clients.config(model)
        ) as session:
            await kind(session, model == THINKING).serve("Is it overdue?")

    return client


def saved(log, name="log.jsonl"):
    return imported(log.write(name))


def events(outcome):
    return [event for path in outcome.traces for event in tracekit.load(path).events]


async def assert_comes_back(task, model):
    trace = SAMPLES / "traces" / f"naive-{task}.jsonl"
    speeds = [1, 2, 10, 1000]
    naive = [replayed(trace, demo_agent(Naive, model), speed) for speed in speeds]
    fixed = [replayed(trace, demo_agent(Correct, model), speed) for speed in (1, 1000)]
    outcomes = await in_turn(*naive, *fixed, replayed(trace, reference(model), 10))
    assert "reset-on-turn-complete" in rules_of(trace)
    assert list(map(rules, outcomes)) == [rules_of(trace)] * 4 + [[]] * 3
    assert {problem(outcome) for outcome in outcomes} == {None}


async def test_the_naive_agent_gives_the_same_findings_at_any_speed_and_the_fixed_one_none():
    await in_turn(assert_comes_back("invoice", THINKING), assert_comes_back("refund", STANDARD))


async def test_the_real_extended_thinking_session_replays_to_the_sdk(captures):
    path = captures / "pydantic-ai" / "extended-thinking-async-tool-round.jsonl"
    heard = []
    outcome = await replayed(path, clients.plain(THINKING, rounds=1, heard=heard))
    [call] = [call for one in heard if one.tool_call for call in one.tool_call.function_calls]
    contents = [one.server_content for one in heard if one.server_content]
    assert (call.name, call.args["destination"]) == ("search_flights", "Lisbon")
    assert [one.interaction_status for one in contents if one.turn_complete] == [
        "IN_PROGRESS",
        "IDLE",
    ]
    assert (problem(outcome), rules(outcome)) == (None, [])


def mimic(path):
    """A bare WebSocket that does just what the recorded client did, in the recorded order."""

    async def client(sdk_client):
        api, sockets = sdk_client._api_client, {}
        url, context = api._websocket_base_url(), api._websocket_ssl_ctx["ssl"]
        with suppress(WebSocketException):
            for event in open_source(path).events():
                if event.conn not in sockets:
                    sockets[event.conn] = await connect(url, ssl=context, proxy=None)
                socket = sockets[event.conn]
                if event.kind == "close":
                    await (socket.close() if event.dir == "client" else socket.wait_closed())
                elif event.is_frame and event.dir == "client":
                    await socket.send(json.dumps(event.body))
                elif event.is_frame:
                    await socket.recv()
        for socket in sockets.values():
            await socket.close()

    return client


def wire(path_events):
    """The server's frames and closes, without what a rerun cannot have alike."""
    sent = (one for one in path_events if one.dir == "server")
    return [(one.kind, one.body.get("code")) for one in sent if one.body.get("code") != 1000]


async def refused_among(paths):
    """Each of the others must be replayed whole."""
    refused = set()
    for path in paths:
        outcome = await replayed(path, mimic(path), 1000)
        if any(one.kind == "refused" for one in events(outcome)):
            refused.add(path.stem)
        else:
            sent, recorded = wire(events(outcome)), wire(open_source(path).events())
            stopped = outcome.observed.stopped or outcome.observed.unplayable
            assert (stopped, Counter(sent)) == (None, Counter(recorded)), path.name
    return refused


async def test_every_known_case_replays_to_a_client_that_does_the_same():
    assert await refused_among(sorted(CASES.glob("*.jsonl"))) == {
        "affective-dialog",
        "blocking-tool",
        "scheduling-unsupported",
        "thinking-level-minimal",
    }


async def test_every_real_two_sided_session_replays_to_a_client_that_does_the_same(captures):
    paths = sorted(captures.glob("pydantic-ai/*.jsonl"))
    assert (len(paths), await refused_among(paths)) == (
        16,
        {"rejected-config-raises-realtime-error"},
    )


async def test_speech_is_a_tone_of_the_recorded_length_and_gaps_are_kept():
    log = Log(STANDARD).user().say(200, "My card is 4111").wait(6000).turn()
    heard = []
    outcome = await replayed(saved(log), clients.plain(STANDARD, rounds=1, heard=heard), speed=6)
    speech = heard[0].server_content
    assert len(speech.model_turn.parts[0].inline_data.data) == 9600
    assert len(speech.output_transcription.text) == len("My card is 4111")
    by_kind = {event.kind: event for event in events(outcome)}
    assert by_kind["turn_complete"].t_ms - by_kind["client_content"].t_ms >= 1000
    assert any(speech.model_turn.parts[0].inline_data.data)


async def test_the_answer_waits_for_the_response_and_voice_stands_in_for_text():
    round_trip = (
        Log(STANDARD).user().call(None, "refund").turn().result(None, "refund").say().turn()
    )
    spoken = Log(STANDARD).mic().wait(500).mic().say().turn()

    async def slowly(session, message):
        await clients.answer(session, message, 0.5)

    voice = clients.microphone(2)
    outcomes = await in_turn(
        replayed(saved(round_trip), clients.plain(STANDARD, voice, respond=slowly), 1000),
        replayed(saved(spoken, "spoken.jsonl"), clients.plain(STANDARD), 1000),
    )
    kinds = [event.kind for event in events(outcomes[0])]
    assert kinds.index("tool_call") < kinds.index("tool_response") < kinds.index("model_audio")
    assert [(problem(outcome), rules(outcome)) for outcome in outcomes] == [(None, [])] * 2


async def test_it_says_what_it_waited_for_and_where():
    trace = saved(Log(STANDARD).user().call("c1", "refund").result("c1", "refund").say().turn())

    async def never(session, message):
        pass

    async def absent(sdk_client):
        pass

    kinds = (
        clients.plain(STANDARD, respond=never),
        clients.plain(STANDARD, clients.silent),
        clients.plain(STANDARD, rounds=0, opening=clients.silent),
        absent,
    )
    outcomes = await in_turn(*(replayed(trace, client, timeout=4) for client in kinds))
    assert faults(outcomes[0]) == ["call-unanswered"]
    assert [problem(outcome).partition(". The client must")[0] for outcome in outcomes[1:]] == [
        "Waited 4.0 s for the caller's turn (step 3 of the recording)",
        "The client hung up before the model had given its answer.",
        "The client never connected and sent a setup. It exited with code 0.",
    ]


async def test_hanging_up_at_a_turn_complete_stops_the_replay_only_if_work_was_left():
    def leaves(model):
        async def client(sdk_client):
            config = clients.config(model)
            async with sdk_client.aio.live.connect(model=model, config=config) as session:
                await clients.typed(session)
                async for message in session.receive():
                    await clients.answer(session, message)
                    if message.server_content and message.server_content.turn_complete:
                        return

        return client

    thinking = Log(THINKING).user().say().turn("IN_PROGRESS").wait(600_000).say().turn("IDLE")
    called = Log(STANDARD).user().call("c1", "refund").result("c1", "refund").turn()
    done = Log(STANDARD).user().say().turn()
    outcomes = await in_turn(
        replayed(saved(thinking, "a.jsonl"), leaves(THINKING)),
        replayed(saved(called.wait(600_000).say().turn(), "b.jsonl"), leaves(STANDARD)),
        replayed(saved(done.wait(600_000).say().turn(), "c.jsonl"), leaves(STANDARD)),
    )
    assert ["left-at-turn-complete" in faults(one) for one in outcomes] == [True, True, False]
    assert problem(outcomes[2]) is None


async def test_a_long_spoken_call_does_not_wait_at_every_turn_for_a_client_with_no_microphone():
    log = Log(STANDARD)
    for _ in range(20):
        log.mic().wait(500).say().turn()
    async with asyncio.timeout(30):  # waiting at each would take a minute
        outcome = await replayed(saved(log), clients.plain(STANDARD), 1000)
    assert [event.kind for event in events(outcome)].count("turn_complete") == 20


async def test_reconnects_and_close_codes_are_replayed_and_are_not_the_clients_fault():
    log = Log(STANDARD).server(messages.handle("first-handle")).user().say().turn()
    log.close("server", 1006)
    log.on(2).line("server", event="close", reason="HTTP 503", handshake_failed=True)
    log.on(3).setup(STANDARD, sessionResumption={"handle": "first-handle"})
    log.say().turn().close("server", 1011, "Internal error.")
    log.on(4).setup(STANDARD, sessionResumption={"handle": "first-handle"}).say().turn()
    stays, quits = await in_turn(
        replayed(saved(log), reference(STANDARD)), replayed(saved(log), clients.plain(STANDARD))
    )
    closes = [
        (one.body["code"], one.body["reason"]) for one in events(stays) if one.kind == "close"
    ]
    ended = 1000, "tracekit has played the call to its end. This close is not a fault."
    assert closes == [(1006, ""), (None, "HTTP 503"), (1011, "Internal error."), ended]
    assert (problem(stays), rules(stays), faults(stays)) == (None, ["abnormal-close"], [])
    assert problem(quits).startswith("The client did not reconnect")


async def test_a_fixed_client_is_not_made_to_repeat_the_recorded_faults():
    names = (
        "go-away-ignored",
        "thinking-level-minimal",
        "scheduling-unsupported",
        "duplicate-response",
        "new-turn-while-busy",
        "reset-client-hangs-up",
        "call-unanswered",
        "unknown-call-id",
    )
    runs = {}
    for name in names:
        path = imported(CASES / f"{name}.jsonl")
        runs[name] = replayed(path, reference(read_recording(open_source(path)).model), 1000)
    found = {name: (problem(one), faults(one)) for name, one in (await together(runs)).items()}
    assert found == dict.fromkeys(names, (None, []))


def test_a_log_with_nothing_from_the_server_is_refused():
    with pytest.raises(TracekitError, match="nothing from the server"):
        read_recording(open_source(Log().user().write()))
