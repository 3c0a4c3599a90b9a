import re
from enum import Enum
from inspect import isclass
from typing import get_args

import pytest
from google.genai import types
from pydantic import BaseModel

from tests.logs import STANDARD, Log, imported
from tracekit.replay.model import messages
from tracekit.trace.redaction.redactor import TOKEN, Redactor

KEY = bytes(32)


def args_of(args, content="hashed", keep=(), key=KEY, redactor=None):
    redactor = redactor or Redactor(key, content, keep)
    message = redactor.frame("server", messages.tool_call("c1", "pay", args))
    return message["toolCall"]["functionCalls"][0]["args"]


def test_equal_values_match_under_one_key_and_not_under_another():
    given = {"a": "Mei", "b": "Mei", "c": "Lin", "d": 4, "e": 4.0, "f": "4"}
    first = dict(zip(given, args_of(given).values(), strict=True))
    assert first["a"] == first["b"] != first["c"]
    assert first["d"] == first["e"] != first["f"]
    assert TOKEN.fullmatch(first["a"]).group("kind", "length") == ("text", "3")
    assert first["a"] not in args_of({"a": "Mei"}, key=b"x" * 32).values()


def test_structure_and_flags_stay():
    value = {"output": [True, None, {"error": ""}]}
    assert args_of(value) == value


@pytest.mark.parametrize("key", ["Mei Lin", "a@b.example", "王小明", "john_smith", "status"])
def test_a_key_that_nothing_names_is_digested(key):
    assert TOKEN.fullmatch(*args_of({key: True}))


def test_a_key_that_the_tool_declared_is_kept():
    redactor = Redactor(KEY)
    tool = {"name": "pay", "parameters": {"properties": {"IBAN": {"type": "STRING"}}}}
    tool["parameters"]["required"] = ["invoice_id"]
    tool["response"] = {"items": {"properties": {"total": {}}}}
    redactor.frame("client", {"setup": {"tools": [{"functionDeclarations": [tool]}]}})
    args = {"IBAN": True, "invoice_id": [{"total": None}]}
    assert args_of(args, redactor=redactor) == args


def test_keep_names_the_keys_on_the_way_to_its_field():
    args = {"customer": {"plan": "gold", "john_smith": True}}
    kept = args_of(args, keep=["pay.args.customer.plan"])
    assert kept["customer"]["plan"] == "gold" and "john" not in str(kept)


@pytest.mark.parametrize(
    ("path", "why"),
    [("pya.args.id", "declares no tool 'pya'"), ("pay.args.idd", "pay has no parameter 'idd'")],
)
def test_a_keep_path_that_the_declared_tools_cannot_match_is_named_once(path, why, caplog):
    tools = [{"name": "pay", "parameters": {"properties": {"id": {}}}}, {"name": "free"}]
    log = Log(STANDARD, tools=[{"functionDeclarations": tools}])
    for _ in range(2):
        imported(log.write(), keep=(path, "pay.args.id.x", "pay.response.y", "free.args.z"))
    assert [why in message for message in caplog.messages] == [True]


def test_the_names_of_unknown_fields_stay_only_where_they_cannot_be_data():
    message = {
        "setup": {"zorbleMode": {"john_smith": True}, "labels": {"mary_jones": None}},
        "serverContent": {"groundingMetadata": {"webSearchQueries": []}, "sertraline": True},
    }
    shown = TOKEN.sub("?", str(Redactor(KEY).frame("client", message)))
    assert shown == re.sub("john_smith|mary_jones|sertraline", "?", str(message))


def test_every_field_of_the_sdk_keeps_its_name_and_every_enum_of_a_setup_its_value():
    def paths(model):
        for field in model.model_fields.values():
            kinds = [field.annotation]
            for kind in kinds:
                kinds += get_args(kind)
            for kind in filter(isclass, kinds):
                yield (field.alias,), kind
                if issubclass(kind, BaseModel) and kind not in (types.Schema, types.Tool):
                    yield from (((field.alias, *rest), one) for rest, one in paths(kind))

    for path, kind in (*paths(types.LiveClientMessage), *paths(types.LiveServerMessage)):
        is_setting = path[0] == "setup" and "systemInstruction" not in path
        message = [*kind][-1].value if is_setting and issubclass(kind, Enum) else None
        for key in reversed(path):
            message = {key: message}
        if path[-1] != "data":
            assert Redactor(KEY).frame("client", message) == message


def test_harmless_settings_are_in_clear():
    setup = {
        "model": "publishers/google/models/gemini-3.8-live",
        "generationConfig": {
            "seed": 7,
            "presencePenalty": 0.5,
            "speechConfig": {"languageCode": "zh-TW", "voiceConfig": {"voice": "Kore"}},
            "translationConfig": {"targetLanguageCode": "pl"},
        },
        "inputAudioTranscription": {"languageCodes": ["en-US", "de-DE"]},
        "responseModalities": ["AUDIO"],
        "tools": [
            {"functionDeclarations": [{"parameters": {"$schema": None}}]},
            {"urlContext": {}},
        ],
    }
    assert Redactor(KEY).frame("client", {"setup": setup}) == {"setup": setup}


def test_keep_is_for_one_field_of_one_tool():
    args = {"id": "INV-1", "other": "INV-1", "nested": {"id": "INV-1"}}
    kept = args_of(args, keep=["pay.args.id", "refund.args.other"])
    assert str(kept).count("INV-1") == 1
    assert kept["id"] == "INV-1"


@pytest.mark.parametrize(
    ("private", "kind"),
    [
        ("mei.lin+x@mail.example", "email"),
        ("4111 1111 1111 1111", "card"),
        ("4111-1111-1111-1111", "card"),
        ("+886 912 345 678", "phone"),
        ("(415) 555-0132", "phone"),
        ("0912345678", "phone"),
        ("AIza" + "x" * 35, "secret"),
        ("Bearer abcdefghijklmnop", "secret"),
    ],
)
@pytest.mark.parametrize("around", ["Use {} now", "請用 {} 謝謝"])
def test_masked_hides_each_pattern_and_keeps_the_words(private, kind, around):
    before, after = around.split("{}")
    masked = args_of({"text": around.format(private)}, "masked")["text"]
    assert TOKEN.fullmatch(masked.removeprefix(before).removesuffix(after))["kind"] == kind


@pytest.mark.parametrize("private", ["0912345678", "4111111111111111", "AIza" + "x" * 35])
def test_masking_needs_no_spaces_around_a_pattern(private):
    assert private not in args_of({"text": f"我的號碼是{private}謝謝"}, "masked")["text"]


def test_masked_leaves_names_dates_and_amounts():
    args = {"text": "Mei Lin owes 1,250.50 by 2026-12-31", "amount": 1250.5}
    assert args_of(args, "masked") == args


def test_a_field_named_like_a_secret_is_digested_even_in_full():
    kept = args_of(
        {"password": "hunter2", "auth": {"accessToken": "abc"}, "city": "Taipei"}, "full"
    )
    assert "hunter2" not in str(kept) and "abc'" not in str(kept)
    assert kept["city"] == "Taipei"


def test_audio_becomes_its_size_length_and_level():
    message = Redactor(KEY).frame("server", messages.audio(20))
    blob = message["serverContent"]["modelTurn"]["parts"][0]["inlineData"]
    assert blob == {"mimeType": "audio/pcm;rate=24000", "data": {"bytes": 960, "ms": 20, "db": -12}}
