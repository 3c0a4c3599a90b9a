"""The shipper and a recorder as real processes."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.index.calls import healthy, write_call
from tests.index.fleet import wait_until
from tests.logs import ROOT
from tracekit import TracekitError
from tracekit.cli.ship import beside, command

RECORDER = """
import signal, sys
from pathlib import Path
from tracekit.trace import writers
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.header import Header
from tracekit.trace.keys import Keys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
Path("traces").mkdir(exist_ok=True)
lock = writers.acquire(Path("traces"))
header = Encoder(Header("live", "tap"), Privacy(), Keys.load()).header(writer=lock.token)
Path("traces/live.jsonl").write_bytes(header)
print(flush=True)
sys.stdin.read()
"""


def start(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *arguments], text=True, **pipes)


def shipped():
    return sorted(path.name for path in Path("out").glob("*/*.zst"))


def test_on_sigterm_it_waits_for_a_live_call_and_ships_it_when_its_process_dies():
    ended = write_call(healthy(), 1)
    with start("-c", RECORDER) as recorder:
        recorder.stdout.readline()
        with start("-m", "tracekit", "ship", "out", "--follow", "--delete") as shipper:
            try:
                assert shipper.stderr.readline() == "tracekit: shipping traces to out\n"
                shipper.send_signal(signal.SIGTERM)
                wait_until(lambda: not ended.exists())
                assert (shipped()[0], shipper.poll()) == (f"{ended.name}.zst", None)
                recorder.kill()
                assert shipper.wait(60) == 0
            finally:
                shipper.kill()
    assert (shipped()[1:], list(Path("traces").glob("*.jsonl"))) == (["live.jsonl.zst"], [])


def test_under_record_sigterm_saves_the_calls_that_the_app_goes_on_with(sql):
    app = sys.executable, "-c", RECORDER
    with start("-m", "tracekit", "record", "--ship", "out", "--", *app) as record:
        record.stdout.readline()
        record.send_signal(signal.SIGTERM)
        assert wait_until(shipped) == ["live.jsonl.zst"]
        assert sql("SELECT outcome FROM sessions", "--dir", "out") == [{"outcome": "cut_off"}]
        assert record.poll() is None
        record.communicate(timeout=120)
    assert record.returncode == 0


def test_a_call_that_is_being_recorded_is_not_cut_off_until_its_process_dies(cli):
    def seen():
        listed, filtered, triaged = (
            json.loads(cli(*command.split(), "--format", "json").stdout)
            for command in ("ls", "ls --limit 1", "triage")
        )
        assert listed == filtered
        return listed[0]["outcome"], [group["rule"] for group in triaged["groups"]]

    with start("-c", RECORDER) as recorder:
        recorder.stdout.readline()
        assert seen() == (None, [])
    assert seen() == ("cut_off", ["cut_off"])


def test_the_manuals_dockerfile_starts_only_with_the_keys(cli):
    manual = (ROOT / "docs/production.md").read_text()
    line = re.search(r"(?s)\nCMD (.*?)\n```", manual)[1].replace("exec tracekit", "echo")
    keys = dict(one.split("=", 1) for one in cli("keygen", "--env").stdout.splitlines())
    without, given = (
        subprocess.run(["sh", "-c", line], env=os.environ | own, capture_output=True, text=True)
        for own in ({}, keys)
    )
    assert (without.stdout, "TRACEKIT_DIGEST_KEY" in without.stderr) == ("", True)
    assert given.stdout.startswith("record --ship")


def test_beside_a_command_it_drains_when_that_ends_and_takes_its_options_from_variables(
    monkeypatch,
):
    with pytest.raises(TracekitError, match="TRACEKIT_SHIP_WITH_CONTENT"):
        beside("out", Path("traces"), "full").__enter__()
    monkeypatch.setenv("TRACEKIT_SHIP_WITH_CONTENT", "1")
    monkeypatch.setenv("TRACEKIT_SHIP_DELETE", "true")
    with beside("out", Path("traces"), "full"):
        path = write_call(healthy(), 1, content="full")
    assert (shipped(), path.exists()) == ([f"{path.name}.zst"], False)


def test_checking_the_options_for_record_leaves_the_commands_help_as_it_was(cli, monkeypatch):
    monkeypatch.setattr(command, "_help_option", None)  # as in a new process
    with pytest.raises(TracekitError), beside("out", Path("traces"), "full"):
        pass
    assert "-h, --help" in cli("ship", "-h").stdout
