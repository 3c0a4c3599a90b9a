"""The clock jumps over waits, and never over real work."""

import asyncio
import os
import queue
import socket
import subprocess
import sys
import threading
import time
import warnings
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from time import monotonic
from urllib.request import urlopen

import pytest

from tests.logs import STANDARD
from tests.replay import clients
from tests.replay.running import reference, rules, tested
from tracekit.replay.clock import virtual
from tracekit.replay.clock.real_work import Work
from tracekit.replay.clock.timeline import timeline
from tracekit.trace.source import open_source

WORK = 0.15  # real seconds
wait = threading.Event().wait


def real():
    return time.clock_gettime(time.CLOCK_MONOTONIC)


async def test_every_clock_jumps_together_and_only_the_monotonic_one_stays_ahead():
    def readings():
        seconds = time.monotonic(), monotonic(), time.perf_counter(), time.time()
        return *seconds, time.time_ns() / 1e9, datetime.now().timestamp()

    began = real()
    with virtual.running(True):
        before = readings()
        await asyncio.sleep(3600)
        after = readings()
    assert [round(new - old, 2) for old, new in zip(before, after, strict=True)] == [3600] * 6
    assert real() - began < 1800
    assert time.monotonic() >= after[0]
    assert datetime.now().timestamp() < after[3] > time.time()
    assert timeline.flowing


@pytest.fixture
def backend():
    """`/slow` takes a while. `/job` says `done` a while after it was first asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(real())
            wait(WORK if self.path == "/slow" else 0)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + b"done" * (real() - asked[0] >= WORK))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


async def over_a_socket(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET /slow HTTP/1.0\r\n\r\n")
    await reader.read()
    writer.close()


async def in_a_pool(port):
    await asyncio.to_thread(wait, WORK)


async def on_a_thread_that_is_polled(port):
    thread = threading.Thread(target=wait, args=[WORK])
    thread.start()
    while thread.is_alive():
        await asyncio.sleep(0.05)


async def in_a_subprocess(port):
    await (await asyncio.create_subprocess_exec("sleep", str(WORK))).wait()


async def in_a_subprocess_that_is_polled(port):
    with subprocess.Popen(["sleep", str(WORK)]) as process:
        while process.poll() is None:
            await asyncio.sleep(0.05)


async def in_a_fork_that_is_polled(port):
    with warnings.catch_warnings(action="ignore"):  # about threads, which this fork does not use
        if (pid := os.fork()) == 0:
            os.execvp("sleep", ["sleep", str(WORK)])
    while not os.waitpid(pid, os.WNOHANG)[0]:
        await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    "work",
    [
        over_a_socket,
        in_a_pool,
        on_a_thread_that_is_polled,
        in_a_subprocess,
        in_a_subprocess_that_is_polled,
        in_a_fork_that_is_polled,
    ],
)
async def test_it_does_not_overtake_real_work(work, backend):
    with virtual.running(True) as clock:
        began = real(), time.monotonic()
        await work(backend)
        passed, seemed = real() - began[0], time.monotonic() - began[1]
        assert seemed <= passed + 0.06
        assert passed >= WORK and clock.waited
        await asyncio.sleep(3600)  # and then it jumps again


async def test_it_does_not_jump_between_a_tools_requests_about_one_job(backend):
    polls = []

    async def respond(session, message):
        while message.tool_call and not urlopen(f"http://127.0.0.1:{backend}/job").read():
            polls.append(await asyncio.sleep(0.1))
        await clients.answer(session, message)

    verdict = await tested("tool-failure", clients.plain(STANDARD, respond=respond))
    assert (verdict.result, len(polls) <= 2) == ("pass", True)


async def test_it_says_when_a_jump_may_have_overtaken_something():
    with (
        socket.create_server(("127.0.0.1", 0)) as backend,
        socket.create_connection(backend.getsockname()),
        virtual.running(True) as clock,
    ):
        assert clock.disturbed is None  # it has not jumped yet
        await asyncio.sleep(3600)
        assert clock.disturbed == Work.IO.value


async def test_a_thread_that_only_waits_for_work_does_not_hold_it_back():
    jobs = queue.Queue()
    thread = threading.Thread(target=jobs.get)
    thread.start()
    with virtual.running(True):
        await asyncio.to_thread(int)
        await asyncio.sleep(3600)
    jobs.put(None)
    thread.join()


async def test_a_script_gives_the_same_events_at_the_same_times():
    async def events():
        verdict = await tested("competing-actions", reference(STANDARD))
        assert verdict.outcome.virtual
        return [(one.kind, one.t_ms) for one in open_source(verdict.outcome.traces[0]).events()]

    first = await events()
    assert first[-1][1] > 1000
    assert [await events(), await events()] == [first, first]


@pytest.mark.waits
async def test_a_blocked_loop_is_seen_for_as_long_as_it_was_blocked():
    async def respond(session, message):
        if message.tool_call:
            time.sleep(1.5)
        await clients.answer(session, message)

    verdict = await tested("tool-failure", clients.plain(STANDARD, respond=respond))
    assert rules(verdict.outcome) == ["receiver-stalled"]


async def test_it_can_be_turned_off(monkeypatch):
    async def client(sdk_client):
        async with sdk_client.aio.live.connect(model=STANDARD):
            assert timeline.flowing

    monkeypatch.setenv("TRACEKIT_CLOCK", " Real ")
    outcome = (await tested("tool-failure", client)).outcome
    assert outcome.observed.started
    assert outcome.why_real_time == "the virtual clock is turned off"


@pytest.mark.skipif(sys.platform == "win32", reason="no uvloop")
def test_a_client_on_uvloop_is_served_in_real_time(tracekit_server):
    import uvloop

    async def client(sdk_client):
        async with sdk_client.aio.live.connect(model=STANDARD) as session:
            return timeline.flowing, await anext(session.receive())

    seen = []
    with (
        pytest.raises(pytest.fail.Exception, match="hung up"),
        tracekit_server.scenario("caller-interrupts") as sdk_client,
    ):
        seen += uvloop.run(client(sdk_client))
    assert seen[0] and seen[1].session_resumption_update.new_handle
