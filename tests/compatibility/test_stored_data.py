"""Synthetic traces and throwaway keys as format version 1 wrote them. Never regenerate these."""

import json
from pathlib import Path

import pytest

import tracekit
from tests.logs import STANDARD, Log, imported

V1 = Path(__file__).with_name("v1")
QUESTION = "Is INV-2041 paid? Mail mei@mail.example"


@pytest.fixture(autouse=True)
def their_keys(isolated, monkeypatch):
    for kind in "digest", "signing":
        text = (V1 / "throwaway-keys" / f"{kind}.key").read_text()
        monkeypatch.setenv(f"TRACEKIT_{kind.upper()}_KEY", text)


def first(trace, kind):
    return next(event for event in trace.events if event.kind == kind).parts[0]


@pytest.mark.parametrize("name", ["hashed", "masked", "full", "sealed"])
def test_it_opens_whole_verifies_and_means_the_same(name, cli):
    path = V1 / f"{name}.jsonl"
    shown = json.loads(cli("show", path, "--format", "json").stdout)
    assert len(shown["events"]) == len(path.read_text().splitlines()) - 2
    assert [one["rule"] for one in shown["findings"]] == [
        "reset-on-turn-complete",
        "abnormal-close",
    ]
    assert (shown["parent"], shown["tags"]) == ("0123456789abcdef", {"synthetic": "true"})
    assert (shown["reconnects_succeeded"], shown["tokens"]) == (1, 100)
    assert [(call["name"], call["outcome"]) for call in shown["calls"]] == [
        ("lookup_invoice", "success")
    ]
    assert first(tracekit.load(path), "mic_audio").audio.ms == 20
    assert cli("verify", path).exit_code == 0


def test_each_level_gives_back_what_it_kept():
    def question(name, **options):
        return first(tracekit.load(V1 / f"{name}.jsonl", **options), "client_content").text

    assert question("full") == question("sealed", key=V1 / "throwaway-keys/seal.key") == QUESTION
    assert question("masked").startswith("Is INV-2041 paid? Mail <email:16:")
    assert question("sealed") == question("hashed")


def test_todays_digests_match_those_stored():
    today = tracekit.load(imported(Log(STANDARD).user(QUESTION).write()))
    stored = tracekit.load(V1 / "hashed.jsonl")
    assert first(today, "client_content") == first(stored, "client_content")
