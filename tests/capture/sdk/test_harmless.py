"""Nothing that the recorder runs can raise into the app, except what was sent to the app."""

import asyncio
import logging
import signal
import sys

import pytest
from google.genai import live
from websockets.asyncio.client import ClientConnection

import tracekit
from tests.live import CONFIG, HELLO, ask, hello, recorded, signals, take, traces
from tests.logs import STANDARD
from tracekit.capture.places import stack
from tracekit.capture.places.getters import Getters
from tracekit.capture.places.receiver import Receiver
from tracekit.capture.places.tool_calls import ToolCalls
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.tap import Tap
from tracekit.replay.model.live_server import LiveServer


class Odd(BaseException):
    pass


ERRORS = [asyncio.CancelledError, GeneratorExit, SystemExit, Odd, ValueError]


def raising(kind):
    def function(*args, **kwargs):
        raise kind

    return function


@pytest.mark.parametrize("kind", ERRORS)
async def test_a_getter_or_a_value_may_raise_anything(kind, monkeypatch):
    class Unprintable:
        __str__ = __repr__ = raising(kind)

    monkeypatch.setattr(logging.getLogger("tracekit"), "filters", [raising(kind)])
    async with recorded(HELLO) as session:
        recording = tracekit.recording(session)
        recording.watch(busy=raising(kind), pending=lambda: [Unprintable()])
        recording.mark("note", value=Unprintable())
        recording.mark(Unprintable())
        await ask(session)
        assert len(await take(session, 3)) == 3
    assert [event.body for event in signals("state")] == [{"busy": None, "pending": None}]


@pytest.mark.parametrize(
    "hook",
    [
        *((Tap, name) for name in ("__init__", "sent", "arrived", "reading", "read")),
        *((Getters, "sample"), (Receiver, "read"), (ToolCalls, "reading")),
        *((TraceBuffer, name) for name in ("frame", "signal", "bind")),
        (stack, "here"),
    ],
    ids=lambda hook: hook[1],
)
async def test_our_own_hooks_may_raise_anything(hook, monkeypatch):
    async with LiveServer(HELLO) as server:
        client = server.client()
        unrecorded = await hello(client)
        monkeypatch.setattr(*hook, raising(asyncio.CancelledError))
        assert await hello(tracekit.wrap(client)) == unrecorded


async def test_ctrl_c_and_a_signal_handlers_exit_still_reach_the_app():
    class Interrupted:
        def __str__(self):
            signal.raise_signal(signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(3))
    try:
        for getter, kind in (
            (raising(KeyboardInterrupt), KeyboardInterrupt),
            (Interrupted().__str__, SystemExit),
        ):
            async with recorded(HELLO) as session:
                recording, once = tracekit.recording(session), iter([getter])
                with pytest.raises(kind):
                    recording.watch(busy=lambda once=once: next(once, bool)())
                with pytest.raises(SystemExit):
                    recording.mark("note", value=Interrupted())
    finally:
        signal.signal(signal.SIGUSR1, before)


async def test_real_cancellation_ends_a_call_whose_getter_raises_it_too():
    async def listen():
        async with recorded(HELLO) as session:
            tracekit.recording(session).watch(busy=raising(asyncio.CancelledError))
            connected.set()
            await take(session, 1)

    connected = asyncio.Event()
    task = asyncio.create_task(listen())
    await asyncio.wait([task, asyncio.create_task(connected.wait())], return_when="FIRST_COMPLETED")
    assert task.cancel("mine")
    with pytest.raises(asyncio.CancelledError, match="mine"):
        await task


def passing_its_own_class(connect):
    return lambda uri, **options: connect(uri, create_connection=ClientConnection, **options)


def ignoring_the_class(connect):
    return lambda uri, create_connection=None, **options: connect(uri, **options)


@pytest.mark.parametrize("moved", [passing_its_own_class, ignoring_the_class])
async def test_when_the_sdk_has_moved_our_hook_the_call_goes_on_unrecorded(
    moved, monkeypatch, caplog
):
    monkeypatch.setattr(live, "ws_connect", moved(live.ws_connect))
    async with LiveServer(HELLO) as server:
        client = server.client()
        unrecorded = await hello(client)
        assert [await hello(tracekit.wrap(client)) for _ in range(2)] == [unrecorded] * 2
    assert traces() == []
    [warning] = caplog.messages
    assert "cannot tap" in warning


async def test_when_websockets_gives_its_hooks_new_arguments_they_are_passed_on(monkeypatch):
    class Newer(ClientConnection):
        def process_event(self, event):
            super().process_event(event, "new")

        async def close(self, *args):
            await super().close(*args, linger=True)

    process_event, close = ClientConnection.process_event, ClientConnection.close
    monkeypatch.setattr(
        ClientConnection, "process_event", lambda self, event, new: process_event(self, event)
    )
    monkeypatch.setattr(ClientConnection, "close", lambda self, *args, linger: close(self, *args))
    async with LiveServer(HELLO) as server:
        client = tracekit.wrap(server.client())
        client._api_client._websocket_ssl_ctx["create_connection"] = Newer
        assert len(await hello(client)) == 3
    assert len(signals("close")) == 1


async def test_the_apps_own_type_error_in_connect_is_raised_as_it_was(caplog):
    async with LiveServer(HELLO) as server:
        raised = []
        for client in server.client(), tracekit.wrap(server.client()):
            client._api_client._websocket_ssl_ctx["no_such_option"] = True
            with pytest.raises(TypeError) as caught:
                async with client.aio.live.connect(model=STANDARD, config=CONFIG):
                    pass
            raised.append((str(caught.value), caught.value.__context__))
    assert raised[0] == raised[1]
    assert caplog.messages == []
