"""What only the tap can see: when the app read a frame, and what it then believed."""

import asyncio
import threading
import time

import pytest

import tracekit
from tests.live import (
    CONFIG,
    answering,
    arrived,
    ask,
    findings,
    kinds,
    only_trace,
    pass_time,
    recorded,
    take,
    until,
)
from tests.logs import STANDARD, THINKING, rules_of
from tracekit.capture.recorder import recording
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

THINKS = CONFIG | {"thinking_config": {"thinking_level": "LOW"}}
REPLY = [
    *(messages.audio(20), messages.turn_complete("IN_PROGRESS")),
    *(messages.audio(20), messages.turn_complete("IDLE")),
]


@pytest.mark.parametrize(("ready_after", "rules"), [(1, ["reset-on-turn-complete"]), (3, [])])
async def test_agents_that_send_the_same_frames_are_told_apart_in_a_burst(ready_after, rules):
    busy = True
    async with recorded(answering(*REPLY), THINKING, THINKS) as session:
        tracekit.recording(session).watch(busy=lambda: busy)
        await ask(session)
        await arrived(session, len(REPLY))
        for number in range(len(REPLY)):
            await take(session, 1)
            busy = busy and number != ready_after
    trace = only_trace()
    sent = [event.kind for event in trace.events if event.dir == "client"]
    assert sent == ["open", "setup", "client_content", "close"]
    assert rules_of("traces") == rules


async def test_an_app_that_leaves_its_loop_on_an_unfinished_turn_is_convicted():
    async with recorded(answering(*REPLY), THINKING, THINKS) as session:
        await ask(session)
        await arrived(session, len(REPLY))
        await take(session, 2)
    assert "reading_stopped" in kinds(only_trace())
    [finding] = tracekit.check("traces").findings
    assert (finding.rule, finding.severity) == ("reset-on-turn-complete", "error")


async def test_tidying_up_after_a_hang_up_is_not_a_reset():
    busy = True
    async with recorded(answering(*REPLY[:3]), THINKING, THINKS) as session:
        tracekit.recording(session).watch(busy=lambda: busy)
        await ask(session)
        await take(session, 3)
        await pass_time(session, 1.1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(take(session, 1), 0.01)
        busy = False
    only_trace()
    assert rules_of("traces") == []


async def test_a_tool_awaited_in_the_receive_loop_is_named():
    script = answering(messages.tool_call("c1", "lookup"), messages.audio(20))
    async with recorded(script) as session:
        await ask(session)
        await arrived(session, 2)
        await take(session, 1)
        await pass_time(session, 1.05)
        await session.send_tool_response(
            function_responses={"id": "c1", "name": "lookup", "response": {}}
        )
        await take(session, 1)
    only_trace()
    assert rules_of("traces") == ["receiver-stalled"]
    [finding] = findings("receiver-stalled")
    assert "lookup c1" in finding.message


async def test_a_tool_that_blocks_the_whole_event_loop_is_seen_too():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call("c1", "lookup"))
        await until(blocked.is_set)
        await peer.send(messages.audio(20))
        sent.set()

    async def serve():
        async with LiveServer(script) as server:
            clients.append(server.client())
            await until(over.is_set)

    blocked, sent, over, clients = threading.Event(), threading.Event(), threading.Event(), []
    serving = asyncio.create_task(asyncio.to_thread(asyncio.run, serve()))
    await until(lambda: clients)
    async with tracekit.wrap(clients[0]).aio.live.connect(model=STANDARD, config=CONFIG) as session:
        await take(session, 1)
        blocked.set()
        sent.wait(30)
        buffer, tap = recording.buffer_and_tap(tracekit.recording())
        for _ in range(3000):  # until the writer thread has seen the frame in the kernel
            if tap.readable_since:
                break
            time.sleep(0.01)
        buffer.started -= 2
        await take(session, 1)
    over.set()
    await serving
    only_trace()
    assert "receiver-stalled" in rules_of("traces")


async def test_a_handle_that_waits_while_the_user_thinks_is_no_stall():
    async def script(peer):
        await answering(messages.turn_complete(), messages.handle("h1"), {})(peer)
        await peer.expect(p.ClientContent)
        await peer.send(messages.turn_complete())

    async with recorded(script) as session:
        await ask(session)
        await take(session, 1)
        await arrived(session, 2)
        await pass_time(session, 1.05)
        await ask(session)
        await take(session, 3)
    only_trace()
    assert rules_of("traces") == []


async def test_a_change_with_no_traffic_is_caught_by_the_tick():
    pending = {}
    async with recorded(answering()) as session:
        recording = tracekit.recording(session)
        recording.watch(pending=pending.keys)
        pending["c1"] = object()
        await until(lambda: recording.path.exists() and '["c1"]' in recording.path.read_text())
    reports = [event.body for event in only_trace().events if event.name == "state"]
    assert reports == [{"pending": []}, {"pending": ["c1"]}]


async def test_marks_come_from_any_thread_with_any_value():
    async with recorded(answering()) as session:
        recording = tracekit.recording(session)
        await asyncio.to_thread(recording.mark, "tool_started", call_id="c1")
        recording.mark("my note", seq=3, odd=object(), ids={1}, text="\ud800")
        recording.mark("my note", seq=3, odd=object(), ids={1})
    events = only_trace().events
    assert events[3].parts == (p.ToolStarted("c1"),)
    assert set(events[4].body) == {"seq_", "odd", "ids", "text"}
    assert (events[-2].name, set(events[-2].body)) == ("my note", {"seq_", "odd", "ids"})
