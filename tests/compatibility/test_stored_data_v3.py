"""Synthetic calls as format version 3 wrote them. Never regenerate these.

One call through a bridge is there at each level, with the caller's leg, an error frame and a reason
that quotes a name. `played.jsonl` is a test's trace. They use version 1's throwaway keys.
"""

import json
from pathlib import Path

import pytest

import tracekit
from tests.logs import rules_of
from tracekit.protocol import parts as p
from tracekit.protocol.audio import decode
from tracekit.protocol.text_facts import FactFinder

V3 = Path(__file__).with_name("v3")
KEYS = Path(__file__).with_name("v1") / "throwaway-keys"
STEPS = {"hashed": 30, "masked": 32, "full": 30, "sealed": 32}


@pytest.fixture(autouse=True)
def their_keys(isolated, monkeypatch):
    for kind in "digest", "signing":
        monkeypatch.setenv(f"TRACEKIT_{kind.upper()}_KEY", (KEYS / f"{kind}.key").read_text())


def parts(trace, kind):
    return [part for event in trace.events for part in event.parts if isinstance(part, kind)]


@pytest.mark.parametrize("name", STEPS)
def test_it_opens_whole_and_means_the_same(name):
    trace = tracekit.load(V3 / f"{name}.jsonl")
    assert [event.seq for event in trace.events] == [*range(1, STEPS[name] + 1)]
    assert (trace.header.version, rules_of(V3 / f"{name}.jsonl")) == (3, ["abnormal-close"])
    assert [one.dialect for one in parts(trace, p.CallerOpen)] == ["pcm"]
    for kind in p.CallerAudio, p.CallerPlayback:
        assert sum(one.ms for part in parts(trace, kind) for one in part.stretches) == 300
    assert [(one.conn, one.ms) for one in parts(trace, p.CallerPlayback)[0].spans] == [(1, 300)]
    assert [(one.by, one.code) for one in parts(trace, p.CallerClose)] == [("app", 1000)]
    assert parts(trace, p.ServerError)[0].message == 'Invalid value "…"'
    assert parts(trace, p.Close)[0].reason == "Invalid value at 'realtime_input.text', \"…\""
    finder = FactFinder()
    assert [facts[2:] for event in trace.events for facts in finder.of(event.body)] == [
        ("Latin", (), False),
        ("Latin", ("lookup_invoice",), True),
    ]


def test_each_level_gives_back_what_it_kept():
    def kept(name, **options):
        events = tracekit.load(V3 / f"{name}.jsonl", **options).events
        bodies = {event.kind: event.body for event in events}
        words = "john_smith" in str(bodies["tool_response"]), "Mei Lin" in bodies["close"]["reason"]
        return *words, len(decode(bodies["caller_playback"].get("data")))

    assert kept("full") == kept("sealed", key=KEYS / "seal.key") == (True, True, 14400)
    assert kept("masked") == (True, True, 0)
    assert kept("hashed") == kept("sealed") == (False, False, 0)


def test_a_key_is_found_by_todays_digest(cli):
    Path("traces").mkdir()
    Path("traces/call.jsonl").write_bytes((V3 / "hashed.jsonl").read_bytes())
    assert len(json.loads(cli("ls", "--value", "john_smith", "--format", "json").stdout)) == 1


def test_a_tests_trace_gives_its_verdict():
    events = tracekit.load(V3 / "played.jsonl").events
    assert (len(events), rules_of(V3 / "played.jsonl")) == (778, ["stale-playback"])
    assert [event.kind for event in events if event.dir == "player"] == [
        "script_start",
        "script_end",
    ]


def test_each_verifies(cli):
    verdicts = json.loads(cli("verify", V3, "--format", "json").stdout)
    assert [verdict["status"] for verdict in verdicts] == ["ok"] * 5
