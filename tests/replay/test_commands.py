import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tracekit
from tests.logs import ROOT, SAMPLES, STANDARD, THINKING, Log, imported
from tracekit.trace.format.sealing import public_seal_key
from tracekit.trace.keys import key_text

pytestmark = pytest.mark.waits

NODE_MODULES = os.environ.get("TRACEKIT_NODE_MODULES")
AGENT = (sys.executable, "-m", "samples.agent")
NAIVE = SAMPLES / "traces" / "naive-invoice.jsonl"
PATIENT = ("--timeout", 120)

# No SDK, so that it starts quickly, and is recorded by the server as another language would be.
BARE = """
import json, os, ssl, subprocess, sys, time
from websockets.sync.client import connect

with open("pids", "a") as file:
    print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, file=file)
url = os.environ["GOOGLE_GEMINI_BASE_URL"].replace("https", "wss")
with connect(url, ssl=ssl.create_default_context()) as socket:
    socket.send(json.dumps({"setup": SETUP}))
    socket.send(json.dumps({"realtimeInput": {"text": "Hello"}}))
    for frame in socket:
        for call in json.loads(frame).get("toolCall", {}).get("functionCalls", []):
            ON_CALL
"""
ANSWER = (
    'open("got", "w").write(json.dumps([call["args"], os.environ["GOOGLE_API_KEY"]])); '
    'response = {"id": call["id"], "name": call["name"], "response": {}}; '
    'socket.send(json.dumps({"toolResponse": {"functionResponses": [response]}}))'
)
THINKS = {"model": THINKING, "generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}


def bare(on_call, setup=()):
    setup = {"model": f"models/{STANDARD}", **dict(setup)}
    Path("client.py").write_text(BARE.replace("ON_CALL", on_call).replace("SETUP", repr(setup)))
    return sys.executable, "client.py"


def not_python(command):
    """The same client, which tracekit now starts as it would one in any other language."""
    return "env", *command


def left_behind():
    pids = Path("pids").read_text().split()
    listed = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True)
    return [state for state in listed.stdout.split() if not state.startswith(b"Z")]


def verdicts(result):
    return {one["name"]: one for one in json.loads(result.stdout)["scenarios"]}


@pytest.fixture(autouse=True)
def samples_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_a_python_client_fails_with_its_own_signals_and_the_trace_is_kept(cli):
    chosen = ("delayed-success", "caller-interrupts", "tool-failure")
    flags = [word for name in chosen for word in ("--scenario", name)]
    client = (*AGENT, "--bug", "delayed-success")
    result = cli("test", "--tool", "refund", *flags, "--jobs", 2, *PATIENT, "--", *client)
    [trace] = Path("traces").iterdir()
    assert result.exit_code == 1
    assert "delayed-success    fail         reset-on-turn-complete: The app went" in result.stdout
    assert "caller-interrupts  pass\n" in result.stdout
    assert "tool-failure       not checked  It needs --failing-args" in result.stdout
    assert f"Trace: {trace.absolute()}" in result.stdout
    assert tracekit.load(trace).header.tags == {"scenario": "delayed-success", "synthetic": "true"}


def test_one_bug_fails_only_the_scenarios_that_are_about_it(cli):
    def run(*chosen):
        flags = [word for name in chosen for word in ("--scenario", name)]
        signal = 'socket.send(json.dumps({"tracekit": {"event": "state", "busy": False}}))'
        client = not_python(bare(f"{signal}; {ANSWER}", THINKS))
        result = cli("test", "--tool", "a", *flags, *PATIENT, "--format", "json", "--", *client)
        assert result.exit_code == 1
        return [(one["result"], one["warnings"]) for one in verdicts(result).values()]

    Path("late.yaml").write_text(
        "description: x\nsteps: [await: user, turn: continues, call: a, await: results, turn: ends]"
    )
    assert run("late.yaml") == [("fail", [])]
    assert run("late.yaml", "delayed-success") == [
        ("pass", ["reset-on-turn-complete"]),
        ("fail", []),
    ]


def test_a_client_may_prompt_for_input_and_is_told_how_to_signal_without_the_sdk(cli):
    prompts = "import select; assert not select.select([sys.stdin], [], [], 0)[0]"
    flags = ("--tool", "refund", "--scenario", "progress-speech", *PATIENT)
    result = cli("test", *flags, "--", *bare(f"{prompts}; {ANSWER}"))
    assert result.exit_code == 2  # nothing failed, and nothing could be checked
    assert 'does not report busy: send {"tracekit": {"event": "state", "busy"' in result.stdout


def test_a_tool_that_raises_on_placeholders_is_pointed_to_args(cli):
    schema = {"type": "OBJECT", "properties": {"id": {"type": "STRING"}}, "required": ["id"]}
    setup = {"tools": [{"functionDeclarations": [{"name": "refund", "parameters": schema}]}]}
    crash = 'print("Both", "GOOGLE_API_KEY and GEMINI_API_KEY are set."); 1 / 0'
    flags = ("--tool", "refund", "--scenario", "competing-actions", *PATIENT)
    shown = cli("test", *flags, "--", *not_python(bare(crash, setup))).stdout
    assert ("--args gives real ones" in shown, "Both GOOGLE" in shown) == (True, False)


def test_a_replay_is_recorded_and_checked(cli):
    flags = ("--tool", "lookup_invoice", "--speed", 20, *PATIENT, "--format", "json")
    result = cli("replay", NAIVE, *flags, "--", *AGENT)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["stopped"], report["findings"]) == (0, None, [])
    rerun = tracekit.load(report["traces"][0])
    assert rerun.header.tags["replay"] == tracekit.load(NAIVE).header.trace_id
    assert {"state", "tool_started", "tool_finished"} <= {one.kind for one in rerun.events}


def test_a_replay_runs_no_tool_unasked(cli):
    result = cli("replay", NAIVE, "--tool", "refund", "--", "touch", "ran")
    assert (result.exit_code, Path("ran").exists()) == (2, False)
    assert "allow it with --tool lookup_invoice or --yes" in result.stderr


def test_with_the_key_the_client_gets_the_originals_and_the_disk_does_not(cli, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "a-real-key")
    private = bytes(range(32))
    log = Log(STANDARD).user().call("c1", "refund", {"name": "MARKER"}).result("c1", "refund")
    trace = imported(log.say().turn().write(), seal_to=public_seal_key(private))
    key = key_text("seal", private)
    result = cli("replay", trace, "--yes", "--key", key, *PATIENT, "--", *bare(ANSWER))
    assert result.exit_code == 0
    assert json.loads(Path("got").read_text()) == [{"name": "MARKER"}, "tracekit-dummy-key"]
    assert ["MARKER" in path.read_text() for path in Path("traces").iterdir()] == [False, False]
    wrong = cli("replay", trace, "--yes", "--key", key_text("seal", bytes(32)), "--", "true")
    assert (wrong.exit_code, "wrong private key" in wrong.stderr) == (2, True)


def test_a_crash_is_named_in_junit_with_the_clients_last_words(cli):
    flags = ("--scenario", "burst", "--scenario", "tool-failure", "--format", "junit")
    result = cli("test", "--tool", "refund", *flags, *PATIENT, "--", *bare("1 / 0"))
    crashed, skipped = (case[0] for case in ElementTree.fromstring(result.stdout).iter("testcase"))
    assert (result.exit_code, crashed.tag, skipped.tag) == (1, "failure", "skipped")
    assert "crashed with ZeroDivisionError" in crashed.text
    assert "ZeroDivisionError" in crashed.text
    assert left_behind() == []


def test_a_client_that_never_connects_is_tried_twice_and_killed(cli):
    deaf = "trap '' INT TERM; sleep 600 & echo $$ $! >> pids; wait"
    flags = ("--tool", "refund", "--timeout", 1, "--format", "json")
    result = cli("test", *flags, "--", "sh", "-c", deaf)
    first, *rest = verdicts(result).values()
    assert (result.exit_code, first["result"]) == (1, "fail")
    assert first["reason"] == "no-setup: The client never connected and sent a setup."
    assert {one["result"] for one in rest} == {"not checked"}
    assert (len(Path("pids").read_text().split()), left_behind()) == (4, [])


def test_a_client_that_hangs_gets_a_verdict(cli):
    flags = ("--tool", "refund", "--scenario", "progress-speech", "--timeout", 3)
    result = cli("test", *flags, "--format", "json", "--", *bare("time.sleep(600)"))
    reason = verdicts(result)["progress-speech"]["reason"]
    assert result.exit_code == 1
    # On a very slow machine it has not even connected by then.
    assert reason.startswith(("call-unanswered: refund", "The client never connected"))
    assert not Path("pids").exists() or left_behind() == []


def test_ending_tracekit_ends_the_client():
    client = ("sh", "-c", "sleep 600 & echo $$ $! > new; mv new pids; wait")
    command = [sys.executable, "-m", "tracekit", "test", "--timeout", "600", "--", *client]
    with subprocess.Popen(command) as process:
        while not Path("pids").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, left_behind()) == (143, [])


def test_with_no_command_it_prints_the_variables_and_waits():
    trace = imported(Log(STANDARD).user().call("c1", "refund").result("c1", "refund").write())
    command = [sys.executable, "-m", "tracekit", "replay", trace, "--yes"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        exports = ""
        for line in process.stderr:
            exports += line if "export" in line else ""
            if "TRACEKIT_PLAIN_URL" in line:  # the last of them
                break
        client = subprocess.run(["sh", "-c", exports + '"$@"', "sh", *bare(ANSWER)])
        if client.returncode:
            process.kill()  # or it would wait for another
    os.kill(int(Path("pids").read_text().split()[1]), signal.SIGTERM)
    assert (client.returncode, process.returncode, Path("got").exists()) == (0, 0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("test", "--tool", "a"), "give the client's command"),
        (("test", "--tool", "a", "--args", "{a: 1}", "--", "true"), "must be a JSON object"),
        (("test", "--tool", "a", "--args", "[]", "--", "true"), "must be a JSON object"),
        (("test", "--args", "{}", "--", "true"), "needs a --tool"),
        (("test", "--scenario", "goaway", "--", "true"), "did you mean go-away?"),
        (
            ("test", "--scenario", "caller-interrupts", "--", "no-such-program"),
            "cannot run no-such-program",
        ),
        (("replay", NAIVE, "--speed", "nan"), "--speed must be a number above 0"),
        (("replay", NAIVE, "--ignore", "nothing"), "there is no rule named"),
        (("replay", "missing.jsonl"), "no such file"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, message):
    result = cli(*arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


@pytest.mark.skipif(not NODE_MODULES, reason="TRACEKIT_NODE_MODULES is not set")
def test_a_node_client_is_tested_with_the_signals_that_it_sends(cli, monkeypatch):
    monkeypatch.setenv("NODE_PATH", NODE_MODULES)
    flags = ("test", "--tool", "refund", "--format", "json", "--jobs", 3, *PATIENT)
    node = ("--", "node", Path(__file__).with_name("node_client.cjs"))
    chosen = ("progress-speech", "duplicate-result", "burst")
    good = cli(*flags, *(word for name in chosen for word in ("--scenario", name)), *node)
    assert [one["result"] for one in verdicts(good).values()] == ["pass"] * 3
    bad = cli(*flags, "--scenario", "delayed-success", *node, "--reset-on-turn-complete")
    assert verdicts(bad)["delayed-success"]["findings"][0]["rule"] == "reset-on-turn-complete"
