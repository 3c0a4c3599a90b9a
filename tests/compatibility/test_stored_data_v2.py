"""A synthetic call at each level, as format version 2 wrote it. Never regenerate these.

Each has runs, places in code, a late tag, and a resumption in a second file. One is under zstd.
They use version 1's throwaway keys.
"""

import base64
import json
from pathlib import Path

import pytest

import tracekit

V2 = Path(__file__).with_name("v2")
KEYS = Path(__file__).with_name("v1") / "throwaway-keys"
QUESTION = "Is INV-2041 paid? Mail mei@mail.example"
FIRST = ["open", "setup", "setup_complete", *["mic_audio"] * 3, "client_content", "handle"]
FIRST += ["model_audio", "empty", "model_audio", "tool_call", "turn_complete", "task_failed"]
FIRST += ["note", "close"]
SECOND = ["open", "setup", "setup_complete", "client_content", "model_audio", "turn_complete"]
SECOND += ["close"]


@pytest.fixture(autouse=True)
def their_keys(isolated, monkeypatch):
    for kind in "digest", "signing":
        monkeypatch.setenv(f"TRACEKIT_{kind.upper()}_KEY", (KEYS / f"{kind}.key").read_text())


@pytest.mark.parametrize("name", ["hashed.jsonl", "masked.jsonl.zst", "full.jsonl", "sealed.jsonl"])
def test_it_opens_whole_and_means_the_same(name):
    trace = tracekit.load(V2 / name)
    assert [(event.seq, event.kind) for event in trace.events] == [*enumerate(FIRST + SECOND, 1)]
    assert (trace.header.version, trace.header.parent) == (2, "0123456789abcdef")
    assert trace.header.tags == {"synthetic": "true", "room": "r1"}
    heard = [event.parts[0].audio for event in trace.events[3:6]]
    assert [(audio.ms, audio.db) for audio in heard] == [(20, -12), (10, -42), (20, -90)]
    assert list(trace.events[14].body) == ["at"]
    [finding] = tracekit.check(V2 / name).findings
    assert (finding.rule, finding.at[0][:3]) == (
        "call-unanswered",
        ("agent.py", 8, "lookup_invoice"),
    )


def test_each_conversation_verifies(cli):
    verdicts = json.loads(cli("verify", V2, "--format", "json").stdout)
    assert [verdict["status"] for verdict in verdicts] == ["ok"] * 4


def test_each_level_gives_back_what_it_kept():
    def kept(name, **options):
        events = tracekit.load(V2 / name, **options).events
        return events[6].parts[0].text, events[5].body["realtimeInput"]["audio"]["data"]

    whole = QUESTION, base64.b64encode(bytes(640)).decode()
    assert kept("full.jsonl") == kept("sealed.jsonl", key=KEYS / "seal.key") == whole
    assert kept("masked.jsonl.zst")[0].startswith("Is INV-2041 paid? Mail <email:16:")
    assert kept("sealed.jsonl") == kept("hashed.jsonl")
    assert kept("hashed.jsonl")[1] == {"bytes": 640, "ms": 20, "db": -90}
