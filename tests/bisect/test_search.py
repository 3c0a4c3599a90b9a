"""The search, against functions in place of a service."""

from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bisect.refusing import INVALID, has, is_malformed, objects, setup
from tracekit.bisect.refusal import Refusal
from tracekit.bisect.request import Request, Selection
from tracekit.bisect.search import OutOfAttempts, Search

TOOLS = "tools[0].functionDeclarations"
DAY = "parameters.properties.days.items"


def search(setup, refuses, frames=(), most=80):
    request, asked = Request(setup, [*frames]), []

    def answer(messages):
        reason = is_malformed(messages) or refuses(messages)
        return Refusal(1007, INVALID if reason is True else reason) if reason else None

    def ask(messages):
        if len(asked) == most:
            raise OutOfAttempts
        asked.append(messages)
        return answer(messages)

    result = Search(request, ask, answer(request.messages(Selection(request.children())))).run()
    return [[request.label(path) for path in one.culprits] for one in result.faults], result


def value(key, wanted):
    return lambda messages: any(one.get(key) == wanted for one in objects(messages))


def keys(*names):
    return lambda messages: all(has(messages, name) for name in names)


@pytest.mark.parametrize(
    ("odd", "refuses", "culprits"),
    [
        ({"multipleOf": 2}, keys("multipleOf"), [f"{TOOLS}[5].{DAY}.multipleOf"]),
        ({"anyOf": [{"type": "A"}, {"type": "B"}]}, keys("anyOf"), [f"{TOOLS}[5].{DAY}.anyOf"]),
        ({"type": ["a", "null"]}, value("type", ["a", "null"]), [f"{TOOLS}[5].{DAY}.type"]),
        ({}, value("name", "tool3"), [f"{TOOLS}[3].name"]),
        ({}, keys("proactivity"), ["proactivity"]),
        ({}, keys("inputAudioTranscription"), ["inputAudioTranscription"]),
        (
            {},
            value("voiceName", "Puck"),
            ["generationConfig.speechConfig.voiceConfig.prebuiltVoiceConfig.voiceName"],
        ),
        (
            {"format": "x"},
            keys("format", "temperature", "targetTokens"),
            [
                "generationConfig.temperature",
                f"{TOOLS}[5].{DAY}.format",
                "contextWindowCompression.slidingWindow.targetTokens",
            ],
        ),
    ],
)
def test_the_culprit_is_found_where_a_careless_removal_is_refused_too(odd, refuses, culprits):
    faults, result = search(setup([5], **odd), refuses)
    assert faults == [culprits] and result.cured


def test_a_keyword_in_every_tool_is_found_in_each():
    faults, result = search(setup(range(8), multipleOf=2), keys("multipleOf"))
    assert faults == [[f"{TOOLS}[{at}].{DAY}.multipleOf"] for at in range(8)] and result.cured


def test_a_second_fault_is_found_behind_the_first():
    def refuses(messages):
        return (has(messages, "silenceDurationMs") and "Bad silence") or has(messages, "format")

    faults, _ = search(setup([2], format="x"), refuses)
    assert faults == [
        ["realtimeInputConfig.automaticActivityDetection.silenceDurationMs"],
        [f"{TOOLS}[2].{DAY}.format"],
    ]


def test_a_setting_that_only_needs_another_is_not_blamed():
    def refuses(messages):
        alone = has(messages, "temperature") and not has(messages, "proactiveAudio")
        return alone or has(messages, "silenceDurationMs")

    faults, _ = search(setup(), refuses)
    assert faults == [["realtimeInputConfig.automaticActivityDetection.silenceDurationMs"]]


def test_a_reason_whose_index_moves_is_still_the_same_refusal():
    def refuses(messages):
        found = [at for at, one in enumerate(objects(messages)) if "format" in one]
        return found and f"Unknown name format at node {found[0]}"

    assert search(setup([6], format="x"), refuses)[0] == [[f"{TOOLS}[6].{DAY}.format"]]


def test_a_setting_and_a_frame_can_fail_together():
    frames = [{"realtimeInput": {"text": "x"}}, {"realtimeInput": {"activityStart": {}}}]
    faults, result = search(setup(), keys("activityStart", "triggerTokens"), frames)
    assert faults == [["contextWindowCompression.triggerTokens", "realtimeInput.activityStart"]]
    assert result.faults[0].smallest[1:] == frames[1:]


def test_a_service_that_accepts_nothing_has_no_culprit():
    faults, result = search(setup(), lambda _: True)
    assert faults == [] and result.nothing_accepted


def test_a_refusal_that_comes_and_goes_cures_nothing():
    answers = cycle([True, False, False])
    _, result = search(setup(), lambda _: next(answers))
    assert result.unsteady and not result.cured


def test_what_was_found_is_kept_when_the_attempts_run_out():
    faults, result = search(setup(range(8), multipleOf=2), keys("multipleOf"), most=22)
    assert 1 <= len(faults) < 8 and not result.cured


REQUEST = Request(setup(), [])
NODES = sorted({leaf[:depth] for leaf in REQUEST.leaves() for depth in range(1, 11)}, key=str)


@settings(max_examples=60)
@given(*[st.lists(st.sampled_from([one for one in NODES if one[0] == "tools"]), max_size=4)] * 2)
def test_any_selection_of_tools_is_well_formed(nodes, without):
    selection = Selection([("generationConfig",), *nodes], without)
    assert not is_malformed(REQUEST.messages(selection))


def test_selecting_everything_changes_nothing():
    assert REQUEST.messages(Selection(REQUEST.children())) == [{"setup": setup()}]
