"""What `why` makes of bad calls, of healthy ones, and of any order of events."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.analysis.test_runs import conversation
from tests.legs import Bridge
from tests.logs import ROOT, SAMPLES, Log, imported
from tests.test_properties import logs
from tests.why.calls import CALLS, FLASH, Talk
from tracekit.settings import Settings
from tracekit.trace.source import open_source
from tracekit.why import screen
from tracekit.why.explanation import as_json, explain
from tracekit.why.story import Story

REPORTS = ROOT / "tests" / "why" / "reports"
SCHEMA = Draft202012Validator(json.loads((ROOT / "schemas" / "why.schema.json").read_text()))
# For each synthetic log in `reports`, words of the suspect that gives its cause.
CAUSES = {
    "second-setup-on-one-socket": ("second setup", "new connection"),
    "no-response-modality": ("no responseModalities", "AUDIO"),
    "search-tool-on-a-free-key": ("googleSearch", "billing"),
    "turn-end-waits-for-the-transcript": ("6.3 s after the caller stops", "the transcript"),
    "speech-slower-than-real-time": ("ran dry", "Buffer more"),
    "token-overrides-the-setup": ("none ever came", "token may lock the setup"),
    "reconnect-forgets-the-conversation": ("neither a resumption handle nor the history",),
    "call-planned-but-result-invented": ("find_parcel", "no toolCall"),
    "stale-turn-end-taken-for-the-reply": ("belonged to the interrupted turn", "Keep reading"),
}


def story(path):
    return Story.read(open_source(path), Settings())


def conveys(explanation, words, among=3):
    said = (f"{one.message} {one.help}" for one in explanation.suspects[:among])
    return any(all(word in text for word in words) for text in said)


@pytest.mark.parametrize("name", CAUSES)
def test_the_first_suspect_gives_the_cause_of_a_reported_fault(name):
    bad, twin = (story(imported(REPORTS / f"{name}{ok}.jsonl.gz")) for ok in ("", ".ok"))
    assert conveys(explain(bad), CAUSES[name], among=1)
    assert conveys(explain(bad, twin), CAUSES[name], among=1)
    assert explain(twin).suspects == []


@pytest.mark.parametrize("name", CALLS)
def test_one_of_three_suspects_gives_the_cause_and_the_twin_has_none(name):
    make, words, only_beside_its_twin = CALLS[name]
    bad, twin = (story(imported(make(bad).close().write(f"{bad}.jsonl"))) for bad in (True, False))
    assert conveys(explain(bad), words) != only_beside_its_twin
    assert conveys(explain(bad, twin), words)
    assert explain(twin).suspects == []


def test_nothing_stands_out_in_the_correct_samples(cli):
    for path in (SAMPLES / "traces").glob("correct-*"):
        assert "\nNothing stands out.\n" in cli("why", path).stdout


def test_nothing_stands_out_in_real_healthy_sessions(captures, cli):
    for name, rules in json.loads((captures / "expected.json").read_text()).items():
        assert ("Nothing stands out." in cli("why", captures / name).stdout) == (rules == []), name


def test_what_the_healthy_call_has_too_comes_after_what_it_lacks():
    def slow(**setup):
        return story(Talk(**setup).asks().answers(after_ms=5000).write(f"{len(setup)}.jsonl"))

    first, second = explain(slow(proactivity={}), slow()).suspects
    assert "has proactivity" in first.message and "The model takes" in second.message


def test_a_setup_is_compared_across_redaction_and_keys(monkeypatch):
    def call(name, text):
        return Talk(systemInstruction={"parts": [{"text": text}]}).asks().answers().write(name)

    hashed = story(imported(call("a.jsonl", "Be brief.")))
    assert explain(story(call("b.jsonl", "Be brief.")), hashed).suspects == []
    [changed] = explain(story(call("c.jsonl", "Be terse.")), hashed).suspects
    assert changed.message.endswith("this setup changes systemInstruction.")
    monkeypatch.setenv("TRACEKIT_HOME", "elsewhere")
    assert explain(story(imported(call("d.jsonl", "Be brief."))), hashed).suspects == []


def test_the_json_of_a_long_call_with_many_faults_is_small():
    tools = [{"functionDeclarations": [{"name": f"tool_{n}"} for n in range(200)]}]
    log = Log(FLASH, tools=tools, **{f"setting{n}": n for n in range(200)})
    for n in range(200):
        log.user().call(f"c{n}", f"tool_{n}").wait(9000).result(f"c{n}", f"tool_{n}", ok=False)
        log.server({"usageMetadata": {"promptTokenCount": 1000 * n}}).reply()
    told = as_json(explain(story(log.write()), story(Talk().write("twin.jsonl"))), "next")
    SCHEMA.validate(told)
    assert len(json.dumps(told)) < 8000


@settings(max_examples=40)
@given(logs() | st.integers(0, 10_000).map(conversation), st.integers(0, 10_000).map(conversation))
def test_any_conversation_is_explained_alike_raw_and_hashed(log, other):
    twin = story(other.write("twin.jsonl"))
    raw, hashed = (explain(story(path), twin) for path in (log.write(), imported(log.write())))
    assert raw.suspects == hashed.suspects
    SCHEMA.validate(as_json(hashed, "next"))
    assert [*screen.lines(hashed, "next")][-1].text.endswith("next")


def test_what_a_finding_says_is_not_a_second_suspect():
    unplayed = Bridge().speaks(1000).speaks(600, quiet=True).says(6000).done().turn()
    unplayed.speaks(9000, quiet=True).line_closes()
    raised = (
        Talk()
        .asks()
        .call(name="find_order")
        .app("task_failed", call_id="c1", exception_type="KeyError")
    )
    raised.pause(31_000).close()
    for log, rule in ((unplayed, "speech-lost"), (raised, "call-unanswered")):
        suspects = explain(story(imported(log.write(f"{rule}.jsonl")))).suspects
        assert [one.rule or one.message for one in suspects] == [rule]
