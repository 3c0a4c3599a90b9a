"""What holds for any order of events."""

import random
import re
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from tests.logs import STANDARD, THINKING, Log, imported
from tracekit.analysis.run import Analysis
from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import initial
from tracekit.protocol import shape
from tracekit.protocol.describe import describe
from tracekit.protocol.signals import SIGNALS
from tracekit.replay.model import messages
from tracekit.settings import Settings
from tracekit.trace.source import open_source

IDS, NAMES = st.sampled_from(["c1", "c2", "c3", None]), st.sampled_from(["lookup", "pay"])
ARGS = st.sampled_from(
    [{"user_id": 1}, {"user_id": 1.0}, {"userId": 1}, {"Mei Lin": "a@b.example"}]
)
PARAMETERS = {"properties": {"user_id": {}, "Mei Lin": {}}, "required": ["user_id"]}
# Words that mean something in one place, and others of the same length.
WORDS = st.sampled_from(["SILENT", "silent", "weekly", "WHEN_IDLE", "IDLE", "idle", " ", "", 0, 7])
RESULTS = st.dictionaries(st.sampled_from(["scheduling", "error", "output", "john"]), WORDS) | WORDS
REASONS = ["", "keepalive ping timeout", "quota for Mei", 'Invalid "quota"', "Unknown name 'pay'"]
VERTEX = "projects/acme/locations/us/publishers/google/models/gemini-live-2.5-flash"
SETUPS = [
    {},
    {"sessionResumption": {}},
    {"sessionResumption": {"handle": "handle-1"}},
    {"generationConfig": {"thinkingConfig": {"thinkingLevel": "MINIMAL"}}},
    {"generationConfig": {"enableAffectiveDialog": True}, "proactivity": {"proactiveAudio": False}},
    {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}},
    {"tools": [{"functionDeclarations": [{"name": "pay", "behavior": "BLOCKING"}]}]},
    {"tools": [{"functionDeclarations": [{"name": "pay", "parameters": PARAMETERS}]}]},
]
SERVER = [
    *(
        {},
        messages.handle("handle-1"),
        {"goAway": {"timeLeft": "2s"}},
        {"interactionStatus": "IDLE"},
    ),
    messages.content(turnComplete=True, turnCompleteReason="RESPONSE_REJECTED"),
    messages.content(inputTranscription={"text": "hello"}, outputTranscription={"text": "hi"}),
    {"error": {"code": 429, "message": "No quota for Mei"}},
    {"usageMetadata": {"promptTokenCount": 5}, "voiceActivity": {"type": "ACTIVITY_END"}},
]
REALTIME = [{"activityStart": {}}, {"activityEnd": {}}, {"audioStreamEnd": True}, {"text": "hi"}]


def one(*choices):
    return st.sampled_from(choices)


def move(name, *arguments, **keywords):
    return st.tuples(st.just(name), st.tuples(*arguments), st.fixed_dictionaries(keywords))


MOVES = st.one_of(
    *(move(name) for name in ("user", "mic", "say", "interrupted", "done", "heard")),
    move("wait", one(200, 1500, 9000, 12_000, 31_000)),
    move("on", one(1, 2)),
    move("turn", one(None, "IN_PROGRESS", "IDLE")),
    move("call", IDS, NAMES, ARGS),
    move("result", IDS, NAMES, st.booleans()),
    move("result", IDS, NAMES, willContinue=st.booleans(), scheduling=one(None, "SILENT")),
    move("cancel", IDS),
    move("close", one("client", "server"), one(1000, 1006, 1011), st.sampled_from(REASONS)),
    move("result", IDS, NAMES, response=RESULTS),
    move("heard", WORDS),
    move("user", WORDS),
    move("server", st.sampled_from(SERVER)),
    move("client", st.sampled_from([{"realtimeInput": fields} for fields in REALTIME])),
    st.tuples(st.just("setup"), st.tuples(one(STANDARD, THINKING)), st.sampled_from(SETUPS)),
    move("client", st.just({"setup": {"model": VERTEX}})),
    move(
        "app",
        st.just("state"),
        busy=st.booleans(),
        pending=one([], ["c1"]),
        playback_ms=one(0, 900),
    ),
    move(
        "app",
        st.sampled_from(sorted(SIGNALS)),
        call_id=IDS,
        key=one("k1", "k2"),
        status=one("committed", "reconciled"),
        outcome=one("success", "failure"),
        waited_ms=one(10, 2000),
    ),
)


@st.composite
def logs(draw):
    log = Log(draw(one(STANDARD, THINKING, "gemini-3.1-flash-live", "gemini-9-live")))
    for name, arguments, keywords in draw(st.lists(MOVES, min_size=8, max_size=40)):
        getattr(log, name)(*arguments, **keywords)
    return log


def verdict(path):
    report = tracekit.check(path)
    found = [
        (one.rule, one.severity, one.seq, one.related, one.message, one.caused_by)
        for one in report.findings
    ]
    return found, [(one.rule, one.reason) for one in report.not_checked]


def respelled(value, spell):
    if isinstance(value, list):
        return [respelled(item, spell) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        spell(key): child if key in ("args", "response") else respelled(child, spell)
        for key, child in value.items()
    }


def the_reducer_never_raises_is_pure_and_agrees_with_the_checker(log):
    state = initial()
    for step in tracekit.load(log.write()).steps:
        before, kept = state, repr(state)
        state = reduce(before, step.event)
        assert (state, repr(before)) == (step.state, kept)


def a_result_never_moves_another_call(log, call_id, name):
    before, after = log.state().calls, log.result(call_id, name).state().calls
    moved = [old for old, new in zip(before, after, strict=True) if old != new]
    assert len(moved) <= 1
    assert all(call.id == call_id or (call.id, call.name) == (None, name) for call in moved)


def key_spelling_never_changes_a_finding(log, dice):
    def spell(key):
        return dice.choice([key, re.sub("[A-Z]", lambda match: "_" + match[0].lower(), key)])

    expected = verdict(log.write())
    for line in log.lines:
        if "message" in line:
            line["message"] = respelled(line["message"], spell)
    assert verdict(log.write()) == expected


def redaction_never_changes_a_finding_or_a_measure(log, content):
    paths = log.write(), imported(log.write(), content=content)
    assert verdict(paths[0]) == verdict(paths[1])
    raw, redacted = (Analysis(open_source(path), Settings()).run().measures() for path in paths)
    assert raw == redacted


@given(logs(), one("hashed", "masked", "full"), one("c1", "c2", "c3"), NAMES, st.integers(0, 999))
def test_any_conversation(log, content, call_id, name, seed):
    """One test for them all, because making the conversation is most of the work."""
    the_reducer_never_raises_is_pure_and_agrees_with_the_checker(log)
    redaction_never_changes_a_finding_or_a_measure(log, content)
    a_result_never_moves_another_call(log, call_id, name)
    key_spelling_never_changes_a_finding(log, random.Random(seed))


SCALARS = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**63), 2**63), st.text(max_size=5), one("IDLE", 1e300)
)
JUNK = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2), max_leaves=3)


def misfits(place):
    """Messages with the protocol's keys and values of any type."""
    if not isinstance(place, dict) or not place:
        return JUNK | st.dictionaries(one("properties", "type", "bytes", "db"), JUNK)
    field = st.sampled_from(sorted(place)).flatmap(
        cache(lambda key: st.tuples(st.just(key), misfits(place[key]) | JUNK))
    )
    return st.lists(field, min_size=1, max_size=3).map(dict)


@settings(max_examples=60)
@given(st.lists(st.tuples(one("client", "server"), misfits(shape.MESSAGE)), max_size=6))
def test_values_of_the_wrong_type_break_nothing_and_mean_the_same_hashed(messages):
    log = Log(THINKING)
    for direction, message in messages:
        log.line(direction, message=message)
    paths = log.write(), imported(log.write())
    assert verdict(paths[0]) == verdict(paths[1])
    for path in paths:
        events = tracekit.load(path).events
        assert [event.kind == "gap" for event in events] == [False] * len(log.lines)
        assert not any("\n" in describe(event) for event in events)
