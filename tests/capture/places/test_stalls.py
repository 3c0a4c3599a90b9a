"""Frames that wait are traced to the line that blocks the loop, or to the receiving task."""

import asyncio
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import tracekit
from tests.live import (
    CONFIG,
    answering,
    arrived,
    ask,
    findings,
    pass_time,
    recorded,
    signals,
    source_at,
    take,
    until,
)
from tests.logs import STANDARD
from tracekit.capture.places import blocking, starvation
from tracekit.capture.places.starvation import Starvation
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

TWO_TURNS = answering(messages.audio(20), messages.turn_complete(), messages.audio(20))
RECEIVES = "async for _ in session.receive():"


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_the_call_that_blocks_the_loop_is_blamed_and_its_neighbour_is_told(library):
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call(f"c{peer.number}", "lookup"))

    async def lookup(call):
        await neighbour_waits.wait()
        time.sleep(1.1)

    async def call(client, guilty):
        async with client.aio.live.connect(model=STANDARD, config=CONFIG) as session:
            [message] = await take(session, 1)
            [call] = message.tool_call.function_calls
            if guilty:
                await asyncio.create_task(lookup(call))
                over.set()
            else:
                neighbour_waits.set()
                await over.wait()
            response = {"id": call.id, "name": call.name, "response": {}}
            await session.send_tool_response(function_responses=response)
            return tracekit.recording().trace_id

    async def app():
        async with LiveServer(script) as server:
            client = tracekit.wrap(server.client())
            return await asyncio.gather(call(client, True), call(client, False))

    neighbour_waits, over = asyncio.Event(), asyncio.Event()
    with asyncio.Runner(loop_factory=pytest.importorskip(library).new_event_loop) as runner:
        guilty, innocent = runner.run(app())
    told = {one.trace_id: one for one in findings() if source_at(one)[:1] == ["time.sleep(1.1)"]}
    assert (told[guilty].rule, told[guilty].severity) == ("receiver-stalled", "warning")
    assert "blocked the event loop" in told[guilty].message
    assert "while lookup c" in told[guilty].message
    assert told[innocent].severity == "info"
    assert f"neighbour on the same event loop, trace {guilty}" in told[innocent].message


async def test_time_that_a_busy_machine_gave_to_others_is_not_held_against_the_app(monkeypatch):
    monkeypatch.setattr(Starvation, "_read", lambda _: time.monotonic())
    async with recorded(answering(messages.audio(20))) as session:
        await ask(session)
        await arrived(session, 1)
        time.sleep(1.1)
        await take(session, 1)
    assert signals("loop_blocked") == signals("read_late") == []


def test_only_what_was_lost_during_a_wait_is_taken_from_it(monkeypatch):
    monkeypatch.setattr(starvation, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(starvation, "Path", lambda _: Path("schedstat"))
    now = 0
    meter = Starvation()
    for now, lost_ms in (1, 800), (2, 1200), (3, 1200):
        Path("schedstat").write_text(f"{now} {lost_ms * 10**6} 42\n")
        meter.total()
    assert [round(meter.without(ms)) for ms in (0, 900, 1500, 5000)] == [0, 900, 1300, 3800]


async def in_one_task(session):
    return await take(session, 1)


async def in_a_task_for_each_frame(session):
    return await asyncio.wait_for(anext(session.receive()), 30)


@pytest.mark.parametrize("read", [in_one_task, in_a_task_for_each_frame])
async def test_a_receiver_that_waits_for_something_else_is_named_there(read):
    async def receive():
        await read(session)
        waiting.set()
        await speaker_free.wait()
        await read(session)

    waiting, speaker_free = asyncio.Event(), asyncio.Event()
    async with recorded(answering(messages.audio(20), messages.audio(20))) as session:
        await ask(session)
        await arrived(session, 2)
        receiver = asyncio.create_task(receive())
        await waiting.wait()
        await pass_time(session, 2)
        speaker_free.set()
        await receiver
    [finding] = findings("receiver-stalled")
    assert source_at(finding)[0] == "await speaker_free.wait()"
    assert "was waiting" in finding.message


async def one_turn(session):
    async for _ in session.receive():
        pass


async def gives_up(session):
    async for message in session.receive():
        if message.data:
            return "enough"
    return None


async def crashes(session):
    async for message in session.receive():
        message.tool_call.function_calls.pop()


@pytest.mark.parametrize(
    ("receive", "line", "says"),
    [
        (one_turn, RECEIVES, "where receive() ends"),
        (gives_up, 'return "enough"', "had ended."),
        (crashes, "message.tool_call.function_calls.pop()", "ended with an exception"),
    ],
)
async def test_a_receiver_that_has_ended_is_named_where_it_ended(receive, line, says):
    async with recorded(TWO_TURNS) as session:
        await ask(session)
        await arrived(session, 3)
        await asyncio.gather(receive(session), return_exceptions=True)
        await pass_time(session, 2)
    [finding] = findings("receiver-stalled")
    assert source_at(finding)[0] == line
    assert says in finding.message


async def test_a_receive_loop_that_is_over_is_named_after_the_place_where_its_task_waits():
    async def app():
        await one_turn(session)
        done.set()
        await asyncio.sleep(600)

    done = asyncio.Event()
    async with recorded(TWO_TURNS) as session:
        await ask(session)
        task = asyncio.create_task(app())
        await done.wait()
        await until(lambda: session._ws.recv_messages.frames)
        await pass_time(session, 2)
        task.cancel()
    [finding] = findings("receiver-stalled")
    assert source_at(finding)[:2] == ["await asyncio.sleep(600)", RECEIVES]
    assert "while True" in finding.help


async def test_a_block_that_never_ends_is_in_the_trace_while_it_lasts(monkeypatch):
    monkeypatch.setattr(blocking, "_ENDLESS", 0)
    Path("pyproject.toml").write_text("[tool.tracekit.thresholds]\nreceiver-stalled = 100")
    async with recorded(answering()):
        path = tracekit.recording().path
        for _ in range(100):
            time.sleep(0.1)
            if path.exists() and '"ongoing":true' in path.read_text():
                break
        [during] = findings("receiver-stalled")
    [after] = findings("receiver-stalled")
    assert "for at least" in during.message
    assert "for at least" not in after.message
    assert during.at[0].function.startswith("test_a_block")
