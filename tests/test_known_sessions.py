"""Each synthetic case, log rebuilt from a public report, and real capture gives its rules."""

import json

import pytest

import tracekit
from tests.logs import CASES, FIELD, imported, rules_of

EXPECTED = json.loads((CASES / "expected.json").read_text())
REPORTED = json.loads((FIELD / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_gives_its_rules_raw_and_at_every_level(name):
    expected = sorted(EXPECTED[name])
    assert rules_of(CASES / name) == expected
    for content in ("hashed", "masked", "full"):
        assert rules_of(imported(CASES / name, content, content=content)) == expected


def test_real_captures_give_their_rules_raw_and_hashed(captures):
    listed = json.loads((captures / "expected.json").read_text())
    expected = {name: sorted(rules) for name, rules in listed.items()}
    assert expected
    assert {name: rules_of(captures / name) for name in expected} == expected
    assert {name: rules_of(imported(captures / name)) for name in expected} == expected


# Words that must be in the message or the help, for each log whose entry has `conveys`.
CONVEYED = {
    "close-after-valid-result": "well-formed",
    "call-dropped-by-tool-choice": "waited 12.0 s. The missing answer is the cause",
    "cut-at-fixed-age": "same age",
    "activity-end-without-audio": "no audio",
    "echo-interrupts-itself": "Echo is the usual cause",
    "history-without-history-config": "historyConfig",
    "result-not-an-object": "must be an object",
    "proactivity-on-v1beta": "v1alpha",
    "invented-resume-frame": "starts with setup",
    "result-sent-as-content": "go in toolResponse",
    "call-lacks-required-args": "lacks ref",
    "closed-before-last-transcript": "last words, which were never transcribed",
    "stale-handle": "without the handle",
    "receive-loop-runs-once": "outer loop",
    "keepalive-after-first-turn": "ping_timeout",
    "text-replies-from-a-voice-model": "output transcription",
    "resumed-with-a-lost-call": "first answer each lost call with an error",
    "app-forgets-a-live-call": "next_step k2",
}


def told(path):
    findings = tracekit.check(path).findings
    return [(one.rule, one.severity, one.seq, one.caused_by, one.help) for one in findings]


@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_fault_is_named_raw_and_hashed(name):
    wanted, path = REPORTED[name], FIELD / name
    words = CONVEYED[name.removesuffix(".jsonl.gz")] if "conveys" in wanted else ""
    hashed = imported(path)
    for one in path, hashed:
        found = [one for one in tracekit.check(one).findings if one.rule == wanted["rule"]]
        assert any(words in f"{one.message} {one.help}" for one in found)
    assert told(hashed) == told(path)


@pytest.mark.parametrize("path", sorted(FIELD.glob("*.ok.*")), ids=lambda path: path.name)
def test_its_healthy_twin_gets_no_warning(path):
    lost_a_call = path.name.startswith("resumed-with-a-lost-call")
    expected = ["call-lost-on-disconnect"] if lost_a_call else []
    assert rules_of(path) == rules_of(imported(path)) == expected
