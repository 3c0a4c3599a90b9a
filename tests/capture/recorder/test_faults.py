"""Whatever happens to the recording, the call goes on."""

import asyncio
import errno
import math
import os
import queue
import threading
import time
from pathlib import Path

import orjson
import pytest

import tracekit
from tests.capture.recorder.calls import end_call, start_call, wait_until
from tests.live import (
    HELLO,
    ask,
    hello,
    kinds,
    only_trace,
    recorded,
    take,
    traces,
    until,
)
from tests.logs import rules_of
from tracekit.capture.recorder import trace_file, writer
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace import limits

MIC = {"data": messages.tone(640), "mime_type": "audio/pcm;rate=16000"}


class Disk:
    """Stands between the writer thread and the file system."""

    def __init__(self):
        self.room = None
        self.answering = threading.Event()
        self.answering.set()
        self.refused = 0

    def __getattr__(self, name):
        return getattr(os, name)

    def write(self, descriptor, data):
        self.answering.wait(60)
        if self.room == 0:
            self.refused += 1
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written = os.write(descriptor, data[: self.room])
        self.room = self.room and self.room - written
        return written


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(trace_file, "os", fake := Disk())
    yield fake
    fake.answering.set()


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "tracekit"]


async def test_a_full_disk_costs_one_warning_and_a_counted_gap(disk, caplog, cli):
    async with recorded(HELLO) as session:
        writer.flush()
        disk.room = 50  # half a line gets through
        for _ in range(10):
            await session.send_realtime_input(audio=MIC)
        writer.flush()
        assert disk.refused
        disk.room = None
        await ask(session)
        assert len(await take(session, 3)) == 3
    trace = only_trace()
    assert [part.lost for event in trace.events for part in event.parts if part.kind == "gap"] == [
        10
    ]
    assert kinds(trace)[-2:] == ["turn_complete", "close"]
    [warning] = warnings(caplog)
    assert "No space left on device" in warning
    assert rules_of("traces") == ["trace-gap"]
    assert cli("verify").exit_code == 0


async def test_a_folder_that_cannot_be_written_costs_one_warning(caplog):
    Path("blocked").write_text("a file where the folder should be")
    async with LiveServer(HELLO) as server:
        client = tracekit.wrap(server.client(), "blocked/traces")
        assert [len(await hello(client)) for _ in range(3)] == [3, 3, 3]
    writer.flush()
    [warning] = warnings(caplog)
    assert "cannot write to" in warning
    assert not writer.current.buffers  # it has stopped trying


async def test_a_stalled_disk_never_blocks_the_call_and_memory_is_bounded(
    disk, caplog, monkeypatch
):
    monkeypatch.setattr("tracekit.capture.recorder.buffer.QUEUE_BYTES", 100_000)
    async with recorded(HELLO) as session:
        writer.flush()
        disk.answering.clear()
        for _ in range(500):
            await session.send_realtime_input(audio=MIC)
            assert writer.current.queued <= 100_000
        await ask(session)
        assert len(await take(session, 3)) == 3
    disk.answering.set()
    await until(lambda: '"footer"' in traces()[0].read_text())
    events = only_trace().events
    lost = sum(event.parts[0].lost for event in events if event.kind == "gap")
    assert lost + sum(event.kind not in ("gap", "read_late") for event in events) == 508
    assert "not keeping up" in warnings(caplog)[0]
    assert len(warnings(caplog)) == 1
    assert rules_of("traces") == ["trace-gap"]


async def test_keys_that_cannot_be_stored_do_not_stop_the_recording(caplog, monkeypatch):
    Path("blocked").write_text("")
    monkeypatch.setenv("TRACEKIT_HOME", "blocked/home")
    async with LiveServer(HELLO) as server:
        await hello(tracekit.wrap(server.client()))
    assert len(only_trace().events) == 8
    [warning] = warnings(caplog)
    assert "TRACEKIT_HOME" in warning


async def test_broken_settings_fall_back_to_the_safest(caplog):
    Path("pyproject.toml").write_text('[tool.tracekit]\ncontent = "ful"')
    async with LiveServer(HELLO) as server:
        await hello(tracekit.wrap(server.client()))
    Path("pyproject.toml").unlink()
    assert only_trace().header.content == "hashed"
    assert "'ful'" in warnings(caplog)[0]


async def test_a_getter_that_raises_is_unknown_and_its_message_is_not_logged(caplog):
    def busy():
        raise RuntimeError("the caller's address")

    async with recorded(HELLO) as session:
        tracekit.recording(session).watch(busy=busy, playback_ms=lambda: 0)
        await ask(session)
        assert len(await take(session, 3)) == 3
    reports = [event.body for event in only_trace().events if event.name == "state"]
    assert reports == [{"playback_ms": 0, "busy": None}]
    assert warnings(caplog) == [
        "tracekit: the busy getter failed (RuntimeError); it is recorded as unknown"
    ]


async def test_an_sdk_whose_internals_moved_is_left_to_work(caplog):
    class Frozen(dict):
        def __setitem__(self, key, value):
            raise TypeError

    async with LiveServer(HELLO) as server:
        client = server.client()
        client._api_client._websocket_ssl_ctx = Frozen(client._api_client._websocket_ssl_ctx)
        tracekit.wrap(client)
        assert [len(await hello(client)) for _ in range(2)] == [3, 3]
    [warning] = warnings(caplog)
    assert "cannot tap" in warning
    assert traces() == []


def test_wrapping_something_else_returns_it_with_a_warning(caplog):
    thing = object()
    assert tracekit.wrap(thing) is thing
    assert "cannot tap" in warnings(caplog)[0]


@pytest.mark.parametrize("fault", ["over", "nested"])
async def test_a_frame_past_a_limit_is_a_gap_and_still_reaches_the_server(fault, monkeypatch):
    async def script(peer):
        await peer.accept()
        received.append(await peer.socket.recv())
        await peer.send(messages.turn_complete())

    received = []
    monkeypatch.setattr(limits, "FRAME_BYTES", 10_000)
    frame = '{"x":"%s"}' % ("a" * 10_000) if fault == "over" else '{"x":' * 200 + "1" + "}" * 200
    async with recorded(script) as session:
        await session._ws.send(frame)
        await take(session, 1)
    assert received == [frame]
    trace = only_trace()
    assert kinds(trace)[3:] == ["gap", "turn_complete", "close"]
    assert fault in trace.events[3].parts[0].reason


async def test_a_wall_clock_jump_moves_no_time_in_the_trace(monkeypatch):
    real = time.time
    async with recorded(HELLO) as session:
        monkeypatch.setattr(time, "time", lambda: real() + 86_400)
        await ask(session)
        monkeypatch.setattr(time, "time", lambda: real() - 86_400)
        await take(session, 3)
    times = [event.t_ms for event in only_trace().events]
    assert times == sorted(times)
    assert times[-1] < 3_600_000


async def test_a_probe_that_raises_does_not_end_the_writer(caplog):
    def probe():
        writer.current.probes.discard(probe)
        raise asyncio.CancelledError

    async with recorded(HELLO) as session:
        writer.current.probes.add(probe)
        await until(lambda: probe not in writer.current.probes)
        await ask(session)
        await take(session, 3)
    assert kinds(only_trace())[-2:] == ["turn_complete", "close"]
    assert "calls are not affected" in warnings(caplog)[0]


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
async def test_values_that_json_cannot_hold_lose_no_result_and_no_trace(content, cli):
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call("c1", "lookup", {}))
        await peer.expect(p.ToolResponse)
        await peer.send(messages.turn_complete())

    result = {"mean": math.nan, "most": -math.inf, "name\udce9": "caf\udce9", "big": 10**30}
    with tracekit.conversation(tags={"file\udce9": "caf\udce9"}) as recording:
        async with recorded(script, content=content) as session:
            await take(session, 1)
            recording.mark("note\udce9", **result)
            await session.send_tool_response(
                function_responses={"id": "c1", "name": "lookup", "response": result}
            )
            await take(session, 1)
    trace = only_trace()
    assert kinds(trace)[3:] == ["tool_call", "note", "tool_response", "turn_complete", "close"]
    assert trace.header.tags == {"file\ufffd": "caf\ufffd"}
    assert rules_of("traces") == []
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
def test_a_huge_result_is_one_digest_that_opens(content, cli):
    def result(last):
        response = {"id": "c1", "response": {"rows": [1] * 700_000 + [last]}}
        return orjson.dumps({"toolResponse": {"functionResponses": [response]}})

    buffer = start_call(content=content)
    for last in 1, 1, 2:
        buffer.frame(1, "client", result(last))
    end_call(buffer)
    assert buffer.path.stat().st_size < 5000
    first, same, other = (event.body for event in only_trace().events[2:5])
    assert first == same != other
    assert cli("verify").exit_code == 0


def test_a_line_that_could_not_be_read_is_never_written(monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 2000)
    buffer = start_call()
    buffer.signal(1, "app", "note", {"values": list(range(100))})
    end_call(buffer)
    assert kinds(only_trace())[2:] == ["gap", "close"]


def test_a_first_call_is_written_even_if_the_writer_runs_the_moment_it_is_woken(monkeypatch):
    class Yielding(queue.SimpleQueue):
        def put(self, request):
            super().put(request)
            time.sleep(0.05)

    monkeypatch.setattr(writer, "current", writer.Writer())
    writer.current._requests = Yielding()
    buffer = start_call()
    wait_until(buffer.path.exists)
    end_call(buffer)
    assert kinds(only_trace()) == ["setup", "setup_complete", "close"]


def test_an_address_split_over_two_writes_is_masked_whole():
    def heard(text):
        buffer.frame(1, "server", orjson.dumps(messages.content(inputTranscription={"text": text})))

    buffer = start_call(content="masked")
    heard("Write to mei.lin")
    wait_until(buffer.path.exists)
    heard("@mail.example please")
    end_call(buffer)
    stored = buffer.path.read_text()
    assert "Write to" in stored and "please" in stored
    assert "mei.lin" not in stored and "mail.example" not in stored


async def test_many_threads_with_loops_of_their_own_record_at_once():
    async def call():
        async with LiveServer(HELLO) as server:
            await hello(tracekit.wrap(server.client()))

    await asyncio.gather(*(asyncio.to_thread(asyncio.run, call()) for _ in range(4)))
    assert rules_of("traces") == []
    assert [len(kinds(tracekit.load(path))) for path in traces()] == [8] * 4
