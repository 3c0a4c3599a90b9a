"""Which line a frame or a change of state is given, and how its file is named."""

import asyncio
import runpy
import sys
import threading
import time
from pathlib import Path

import pytest

import tracekit
from tests.live import (
    CONFIG,
    HELLO,
    answering,
    arrived,
    ask,
    findings,
    only_trace,
    recorded,
    signals,
    source_at,
    take,
)
from tests.logs import STANDARD, THINKING
from tracekit.capture.frameworks import adapters
from tracekit.capture.places import changes, files, stack
from tracekit.demo import agents
from tracekit.protocol.places import Place, checksum
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

THINKS = CONFIG | {"thinking_config": {"thinking_level": "LOW"}}


async def test_a_bad_setup_names_the_line_that_connected():
    async with LiveServer(HELLO) as server:
        client = tracekit.wrap(server.client())
        async with client.aio.live.connect(model=STANDARD, config=THINKS):
            pass
    [finding] = findings("bad-thinking-level")
    assert source_at(finding)[0].startswith("async with client.aio.live.connect(")


async def test_a_duplicate_response_names_both_lines():
    first = second = {"id": "c1", "name": "lookup", "response": {}}
    async with recorded(answering(messages.tool_call("c1", "lookup"))) as session:
        await ask(session)
        await take(session, 1)
        await session.send_tool_response(function_responses=first)
        await session.send_tool_response(function_responses=second)
    assert source_at(findings("duplicate-response")[0])[:2] == [
        "await session.send_tool_response(function_responses=second)",
        "await session.send_tool_response(function_responses=first)",
    ]


async def test_no_stack_is_taken_for_audio_or_video(monkeypatch):
    sound = {"data": messages.tone(640), "mime_type": "audio/pcm;rate=16000"}
    async with recorded(answering(messages.audio(20, "turnComplete"), {})) as session:
        await ask(session)
        with monkeypatch.context() as patch:
            patch.setattr(stack, "here", lambda: taken.append(1))
            taken = []
            await session.send_realtime_input(audio=sound)
            await session.send_realtime_input(media=sound)
            await session.send_realtime_input(video={"data": b"1", "mime_type": "image/jpeg"})
            await take(session, 2)
    assert taken == []
    with_places = [event.kind for event in only_trace().events if event.at and event.is_frame]
    assert with_places == ["setup", "client_content"]


def module(path, name, source):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(source)
    return runpy.run_path(str(Path(path).absolute()), run_name=name)["call"]


def test_the_apps_frames_come_before_a_librarys_and_those_before_a_frameworks(monkeypatch):
    def taken_in(*functions):
        found = []
        thread = threading.Thread(target=functions[0], args=(*functions[1:], found.append))
        thread.start()
        thread.join()
        return list(found[0])

    monkeypatch.syspath_prepend(Path(".venv/site-packages").absolute())
    passes_on = "def call(function, *rest):\n    function(*rest)\n"
    takes = "from tracekit.capture.places.stack import here\ndef call(keep):\n    keep(here())\n"
    app = module("agent/app.py", "app", passes_on)
    library = module(".venv/site-packages/shop/api.py", "shop.api", passes_on)
    framework = module(".venv/site-packages/pipecat/llm.py", "pipecat.llm", takes)
    own = Place("agent/app.py", 2, "call", checksum(passes_on.replace("\n", "\r\n").encode()))
    assert taken_in(app, library, framework) == [own]
    assert taken_in(library, framework) == [Place("shop/api.py", 2, "call")]
    assert taken_in(framework) == [Place("pipecat/llm.py", 3, "call")]


@pytest.mark.parametrize(
    ("working_folder", "expected"),
    [
        ("homes/ann/shop", "agent/app.py"),
        ("homes/ann", "shop/agent/app.py"),
        ("homes", "app.py"),
        ("/", "app.py"),
    ],
)
def test_a_path_never_names_a_home_folder(working_folder, expected, monkeypatch, tmp_path):
    file = tmp_path / "homes/ann/shop/agent/app.py"
    file.parent.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "homes/ann"))
    monkeypatch.chdir(working_folder)
    assert files.relative(str(file), of_the_app=True) == expected


class Screen:
    def __init__(self):
        self.busy, self.calls, self.lock = True, {"c1": None}, threading.Lock()

    def ready(self):
        self.busy = False
        self.drawn = True

    def pending(self):
        with self.lock:
            return list(self.calls)


@pytest.fixture
def following(monkeypatch):
    if sys.gettrace():
        pytest.skip("a debugger or coverage.py is tracing")
    monkeypatch.setattr(changes, "enabled", True)


async def test_in_tests_a_watched_value_is_traced_to_the_line_that_changed_it(following):
    screen = Screen()
    reply = [
        messages.turn_complete("IN_PROGRESS"),
        messages.audio(20),
        messages.turn_complete("IDLE"),
    ]
    async with recorded(answering(*reply), THINKING, THINKS) as session:
        tracekit.recording().watch(busy=lambda: screen.busy)
        await ask(session)
        await take(session, 1)
        screen.ready()
        await asyncio.sleep(0)
        await take(session, 2)
    assert sys.gettrace() is None
    [finding] = findings("reset-on-turn-complete")
    assert source_at(finding)[:2] == ["self.busy = False", "screen.ready()"]


async def test_a_getter_that_takes_a_lock_is_not_read_while_the_app_holds_it(following):
    screen = Screen()
    async with recorded(answering()):
        tracekit.recording().watch(pending=screen.pending)
        with screen.lock:
            screen.calls.clear()
            screen.drawn = True
    assert [(event.body["pending"], event.at) for event in signals("state")] == [
        (["c1"], ()),
        ([], ()),
    ]


async def test_outside_tests_no_line_is_traced():
    tracing = sys.gettrace()
    async with recorded(answering()):
        tracekit.recording().watch(busy=lambda: True)
        assert sys.gettrace() is tracing


async def test_an_adapters_getters_are_not_traced_and_give_way_to_the_apps(following):
    async with recorded(answering()):
        adapters.watch_by_default(tracekit.recording(), {"busy": lambda: True})
        assert sys.gettrace() is None
        tracekit.recording().watch(busy=lambda: False)
        adapters.watch_by_default(tracekit.recording(), {"busy": lambda: True})
    assert [event.body["busy"] for event in signals("state")] == [True, False]


async def test_the_time_that_tracing_takes_is_not_held_against_the_app(monkeypatch):
    def slow_getter():
        time.sleep(0.0012)
        return False

    monkeypatch.setattr(changes, "enabled", True)
    async with recorded(HELLO) as session:
        tracekit.recording().watch(busy=slow_getter)
        await ask(session)
        await arrived(session, 3)
        total = 0
        for number in range(100_000):  # minutes, if every line were followed
            total += number
        await take(session, 3)
    assert findings() == []


def test_no_file_of_tracekits_is_a_place_except_the_demos_agents():
    assert files.origin_of(tracekit.__file__, "__main__") is files.Origin.HIDDEN
    assert not stack.defined(tracekit.wrap)
    assert files.origin_of(agents.__file__, "__main__") is files.Origin.APP
