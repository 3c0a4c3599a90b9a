"""What the adapters share. The adapters themselves run in `make integration`."""

import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tracekit
from tests.capture.launch.apps import python, stand_ins
from tests.capture.proxy.rig import traces
from tracekit.capture.frameworks import loader
from tracekit.capture.frameworks import session as sessions
from tracekit.protocol import parts as p
from tracekit.replay.model.live_server import LiveServer


@pytest.fixture
async def connect():
    async with LiveServer(lambda peer: peer.accept()) as server:
        client = tracekit.wrap(server.client())

        async def connect(call):
            with call.current():
                async with client.aio.live.connect(model="gemini-3.8-live"):
                    pass

        yield connect


def parts(trace, kind):
    return [part for event in trace.events for part in event.parts if isinstance(part, kind)]


async def test_a_call_is_one_trace_and_one_that_it_starts_is_another(connect):
    first = sessions.begin("pipecat")
    assert tracekit.recording().trace_id is None
    await connect(first)
    with first.current():
        second = sessions.begin("pipecat")
    transferred = sessions.begin("pipecat", joining=first)
    for call in (second, transferred):
        await connect(call)
    for call in (first, second, transferred):
        call.finish()
    connections = {trace.header.trace_id: len(parts(trace, p.Open)) for trace in traces()}
    assert connections == {first.recording.trace_id: 2, second.recording.trace_id: 1}


async def test_the_apps_own_conversation_and_watch_win(connect):
    with tracekit.conversation(tags={"bot": "billing"}) as own:
        own.watch(playback_ms=lambda: 40)
        for _ in range(2):
            call = sessions.begin("livekit")
            call.watch(playback_ms=lambda: 0, mic=lambda: True)
            await connect(call)
            call.finish()
        assert tracekit.recording() is own
    (trace,) = traces()
    assert trace.header.tags == {"bot": "billing", "framework": "livekit"}
    assert {(state.playback_ms, state.mic) for state in parts(trace, p.AppState)} == {(40, "on")}


async def test_a_hang_up_says_what_was_unplayed_unless_the_caller_or_the_call_has_gone(connect):
    call = sessions.begin("pipecat")
    await connect(call)
    call.has_output()
    call.playback.queued(60)
    call.hang_up("app", drops_speech=True)
    call.hang_up("caller")
    call.hang_up("app", drops_speech=True)
    call.finish()
    (trace,) = traces()
    (hang_up,) = parts(trace, p.HangUp)  # the caller left because the app hung up
    assert hang_up.by == "app" and 30_000 < hang_up.unplayed_ms <= 60_000

    late = sessions.begin("adk")
    await connect(late)
    late.finish()
    late.hang_up("app")
    assert sum(len(parts(trace, p.HangUp)) for trace in traces()) == 1


def test_playback_drains_in_real_time_and_counts_only_while_it_plays(monkeypatch):
    now, marks = [100.0], []
    monkeypatch.setattr(sessions, "time", SimpleNamespace(monotonic=lambda: now[0]))
    playback = sessions.Playback(SimpleNamespace(mark=marks.append))
    playback.queued(1)
    playback.queued(2)
    assert (playback.playing_ms(), playback.unplayed_ms()) == (0, 3000)
    playback.started()
    now[0] += 1
    assert playback.playing_ms() == 2000
    playback.stopped(flushed=True)
    playback.stopped(flushed=False)
    assert (playback.unplayed_ms(), marks) == (0, ["playback_flushed"])


def test_a_framework_whose_hooks_have_moved_is_logged_once_and_still_imports(monkeypatch, caplog):
    Path("livekit/plugins/google").mkdir(parents=True)
    Path("livekit/plugins/google/__init__.py").write_text("LOADED = True")
    monkeypatch.syspath_prepend(Path.cwd())
    loader.attach_on_import.__wrapped__()
    assert not [name for name in sys.modules if name.endswith("frameworks.livekit")]
    try:
        with caplog.at_level(logging.WARNING):
            from livekit.plugins import google

            with sessions.FrameworkSession("livekit", None).hooking():
                raise AttributeError
    finally:
        for name in ("livekit", "livekit.plugins", "livekit.plugins.google"):
            del sys.modules[name]
    assert google.LOADED
    assert [record.message for record in caplog.records] == [
        "tracekit: cannot follow this version of livekit (ModuleNotFoundError), "
        "so only the wire is recorded; upgrade tracekit"
    ]


@pytest.mark.parametrize(
    ("adapter", "package", "version", "words"),
    [
        ("pipecat", "pipecat_ai", "1.2.1", "Pipecat 1.2.1 is too old"),
        ("livekit", "livekit_agents", "1.5.17", "upgrade livekit-agents to"),
        ("livekit", "livekit_agents", "9.0.0", "upgrade tracekit"),
    ],
)
def test_the_log_names_the_package_to_upgrade(
    adapter, package, version, words, monkeypatch, caplog
):
    metadata = Path(f"{package}-{version}.dist-info/METADATA")
    metadata.parent.mkdir()
    metadata.write_text(f"Name: {package}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    loader._attach(adapter, None)
    (said,) = caplog.messages
    assert words in said


@pytest.mark.parametrize("module", loader.ADAPTERS)
def test_record_waits_for_the_whole_of_a_framework_that_imports_the_sdk(module, cli, capfd):
    """With stand-ins for all three, so that the child loads nothing slow."""
    stand_ins(
        {
            module: "import google.genai.live; print('framework')",
            "google.genai.live": "print('sdk')",
            "tracekit.__init__": "",
            "tracekit.capture.launch.child": "def start(*_): print('instrumented')",
        }
    )
    cli("record", *python(f"import {module}"))
    assert capfd.readouterr().out.split() == ["sdk", "framework", "instrumented"]
