import json
import shlex
import sys
import venv
from pathlib import Path

import pytest

from tests.capture.launch.apps import APP, RECORD, python, raw_client, run, stand_ins
from tests.capture.proxy.rig import tool_round, traces, trusting
from tracekit.capture.launch import environment
from tracekit.capture.launch.child import read_notes
from tracekit.capture.recorder.options import Options
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace.format.encoder import Privacy

NOWHERE = "http://127.0.0.1:9"


def direct(server):
    return {"GOOGLE_GEMINI_BASE_URL": server.url, **trusting(server)}


async def test_a_grandchild_in_another_folder_is_recorded_as_the_flags_say():
    Path("elsewhere").mkdir()
    script = f"cd elsewhere && {shlex.join(APP)}; exit 7"
    async with LiveServer(tool_round) as server:
        flags = ("--keep", "lookup.args.id", "--tag", "release=1.4")
        result = await run(*RECORD, *flags, "--", "sh", "-c", script, environment=direct(server))
    (trace,), (path,) = traces(), Path("traces").glob("*.jsonl")
    assert (result.code, result.stdout) == (7, "done\n")
    assert result.stderr.splitlines() == [
        "tracekit: recorded 1 trace",
        f"  {path}",
        "Checked 1 trace: no findings.",
        f"Next: tracekit view {path}",
    ]
    assert (trace.header.source, trace.header.tags) == ("tap", {"release": "1.4"})
    assert '"args":{"id":"7"}' in path.read_text() and "Found it" not in path.read_text()


async def test_the_flags_hold_for_an_app_that_sets_tracekit_up_itself():
    Path("pyproject.toml").write_text("[tool.tracekit]\ncontent = 'full'")
    app = f"import runpy, tracekit; tracekit.instrument(); runpy.run_path({APP[1]!r})"
    flags = ("--content", "hashed", "--keep", "lookup.args.id", "--tag", "a=1", "--dir", "calls")
    async with LiveServer(tool_round) as server:
        await run(*RECORD, *flags, *python(app), environment=direct(server))
    (path,) = Path("calls").glob("*.jsonl")
    header = json.loads(path.read_text().splitlines()[0])
    assert (header["content"], header["tags"]) == ("hashed", {"a": "1"})
    assert '"args":{"id":"7"}' in path.read_text()


async def test_through_the_proxy_with_a_finding_and_the_commands_own_exit_code():
    async def script(peer):
        await peer.accept()
        await peer.expect(p.ClientContent)
        await peer.send(messages.turn_complete())
        await peer.send(messages.content(turnComplete=True, turnCompleteReason="RESPONSE_REJECTED"))

    Path("traces").mkdir()
    Path("traces/another-run.ndjson").write_text("{}")
    async with LiveServer(script) as server:
        flags = ("--proxy", "--upstream", server.url)
        app = raw_client(
            "socket.send(json.dumps({'setup': {'model': 'gemini-3.8-live'}}))\n"
            "socket.send(json.dumps({'clientContent': {'turnComplete': True}}))\n"
            "[socket.recv() for _ in range(3)]; socket.close(); print('done')"
        )
        result = await run(*RECORD, *flags, *app, environment=trusting(server))
    (trace,) = traces()
    assert (result.code, result.stdout, trace.header.source) == (0, "done\n", "proxy")
    assert "recorded 1 trace\n" in result.stderr and "warning[turn-rejected]" in result.stderr
    assert b'"event":"footer"' in next(Path("traces").glob("*.jsonl")).read_bytes()


async def test_the_sdks_rest_calls_pass_through_unrecorded():
    def answer(connection, request):
        return connection.respond(200, json.dumps({"name": request.path}))

    app = "from google import genai; c = genai.Client(api_key='k')\n"
    app += "print(c.models.get(model='m').name)"
    async with LiveServer(tool_round, process_request=answer) as server:
        flags = ("--proxy", "--upstream", server.url)
        result = await run(*RECORD, *flags, *python(app), environment=trusting(server))
    assert result.stdout.endswith("/models/m\n")
    assert "reached the proxy, but opened no Live connection" in result.stderr


async def test_imposed_options_beat_the_apps_own(tmp_path):
    app = f"import runpy, tracekit; tracekit.instrument('its-own'); runpy.run_path({APP[1]!r})"
    options = Options(tmp_path / "traces", Privacy(), (("scenario", "burst"),))
    changes = environment.instrumented(options, tmp_path / "notes", impose=True)
    async with LiveServer(tool_round) as server:
        await run(*python(app), environment=changes | direct(server))
    assert [trace.header.tags for trace in traces()] == [{"scenario": "burst"}]
    assert read_notes(tmp_path / "notes").traces == list(options.folder.glob("*.jsonl"))


@pytest.mark.parametrize(
    ("argv", "why"),
    [
        (["true"], "started no Python"),
        ([sys.executable, "-I", "-c", ""], "ignores PYTHONPATH"),
        (python(""), "never imported google-genai"),
        (python("import google.genai.live"), "opened no Live connection"),
        (["--proxy", "--upstream", NOWHERE, "true"], "no connection reached the proxy"),
    ],
)
def test_it_says_why_nothing_was_recorded(cli, argv, why):
    stand_ins({"google.genai.live": "class AsyncLive:\n    def connect(self): ..."})
    result = cli("record", *argv)
    assert result.exit_code == 0
    assert result.stderr.startswith("tracekit: nothing was recorded: ") and why in result.stderr
    assert not Path("traces").exists()


def test_a_python_without_tracekit_runs_unharmed_and_is_named(cli, capfd):
    venv.create("bare", symlinks=True)
    stand_ins({"google.genai.live": ""})
    result = cli("record", "bare/bin/python", "-c", "import google.genai.live; print('ran')")
    assert (result.exit_code, capfd.readouterr().out) == (0, "ran\n")
    assert "bare/bin/python cannot import tracekit.\nInstall tracekit" in result.stderr


def test_a_child_keeps_its_own_sitecustomize_and_path_and_loads_nothing(cli, capfd):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("OWN = True")
    app = "import sys, sitecustomize as s; print(s.OWN, 'tracekit' in sys.modules, sys.path[1])"
    cli("record", *python(app), env={"PYTHONPATH": "site"})
    assert capfd.readouterr().out == f"True False {Path('site').absolute()}\n"


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["no-such-program"], "cannot run no-such-program: No such file or directory"),
        (["--upstream", NOWHERE, "true"], "add --proxy"),
        (["--ship", "archive", "--content", "full", "true"], "are not shipped"),
    ],
)
def test_mistakes_are_one_line(cli, argv, message):
    result = cli("record", *argv)
    assert result.exit_code == 2
    assert message in result.stderr and result.stderr.count("\n") == 1
