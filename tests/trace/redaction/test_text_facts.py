"""The facts about text are the same, whether stored with its digest or read from its words."""

import pytest

import tracekit
from tests.logs import STANDARD, Log, imported
from tracekit.protocol.text_facts import FactFinder, script_of
from tracekit.replay.model import messages

TOOLS = [{"functionDeclarations": [{"name": "get_balance"}, {"name": "pay"}]}]


def facts_of(log):
    def read(path):
        finder, events = FactFinder(), tracekit.load(path).events
        return [(one.source, *one[2:]) for event in events for one in finder.of(event.body)]

    raw = read(log.write())
    assert [read(imported("log.jsonl", content=one)) for one in ("hashed", "masked")] == [raw, raw]
    return raw


def says(*pieces):
    log = Log(STANDARD, tools=TOOLS)
    for piece in pieces:
        log.say(transcript=piece) if piece else log.turn()
    return facts_of(log)


@pytest.mark.parametrize(
    ("text", "script"),
    [
        *(
            ("Hello", "Latin"),
            ("Zoë ｏｋ", "Latin"),
            ("我的 ID 是什麼", "Han"),
            ("請求書です", "Japanese"),
        ),
        *(("안녕", "Hangul"), ("नमस्ते", "Devanagari"), ("Привет", "Cyrillic"), ("12, 13…", None)),
    ],
)
def test_the_script_is_that_of_most_letters(text, script):
    assert script_of(text) == script


def test_each_kind_of_text_has_them():
    log = Log(STANDARD, tools=TOOLS, systemInstruction={"parts": [{"text": "Use pay."}]})
    thought = {"text": "I will call `default_api.get_balance()`, not payroll.", "thought": True}
    log.user("(silence)").heard("你好").server(messages.content(modelTurn={"parts": [thought]}))
    assert facts_of(log) == [
        ("instruction", "Latin", ("pay",), False),
        ("typed", "Latin", (), True),
        ("heard", "Han", (), False),
        ("thought", "Latin", ("get_balance",), False),
    ]


def test_a_name_counts_on_the_piece_that_ends_it():
    named = [
        tools for _, _, tools, _ in says("Calling get", "_balance", " now", " get", "", "_balance")
    ]
    assert named == [(), ("get_balance",), (), (), ()]


def test_a_bracket_stays_open_until_it_closes_or_the_turn_ends():
    pieces = (
        "[Result",
        " goes",
        " here].",
        " Hi",
        " <noise> ok",
        " (a",
        "",
        "b",
        " at a@b.example",
    )
    assert [one[-1] for one in says(*pieces)] == [True] * 3 + [False, False, True, False, False]
