import json

import pytest
from google.genai import types
from jsonschema import Draft202012Validator, FormatChecker

from tracekit.replay.player.patterns import matching
from tracekit.replay.player.placeholders import Filler
from tracekit.replay.player.restore import Restorer
from tracekit.trace.redaction.redactor import Redactor

SCHEMA = {
    "type": "object",
    "$defs": {"Money": {"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}},
    "properties": {
        "action": {"type": "string", "enum": ["refund", "cancel", "hold"]},
        "invoice": {"type": "string", "pattern": r"^INV-\d{4}(-[A-F]{2})?$"},
        "seats": {"type": "integer", "minimum": 1, "maximum": 9},
        "below": {"type": "integer", "exclusiveMaximum": -3},
        "even": {"type": "integer", "multipleOf": 2},
        "fee": {"$ref": "#/$defs/Money"},
        "day": {"type": "string", "format": "date"},
        "mail": {"anyOf": [{"type": "null"}, {"type": "string", "format": "email"}]},
        "id": {"type": "string", "format": "uuid"},
        "code": {"type": "string", "minLength": 12, "maxLength": 12},
        "version": {"const": 2},
        "urgent": {"type": "boolean"},
        "lines": {
            "type": "array",
            "minItems": 2,
            "items": {
                "type": "object",
                "properties": {"size": {"enum": [10, 20]}},
                "required": ["size"],
            },
        },
    },
}
SCHEMA["required"] = list(SCHEMA["properties"])
ARGS = {
    "action": "cancel",
    "invoice": "INV-2041",
    "seats": 3,
    "below": -12,
    "even": 124,
    "fee": 0.25,
    "day": "2026-03-04",
    "mail": "someone@example.org",
    "id": "0f8fad5b-d9cb-469f-a165-70867728950e",
    "code": "ABCDEFGHIJKL",
    "version": 2,
    "urgent": True,
    "lines": [{"size": 20}, {"size": 10}],
}


def restored(args, schema=SCHEMA, key=b"k", content="hashed"):
    redactor = Redactor(key, content)
    tools = [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": schema}]}]
    setup = redactor.frame("client", {"setup": {"tools": tools}})
    call = redactor.frame("server", {"toolCall": {"functionCalls": [{"args": args}]}})
    hidden = call["toolCall"]["functionCalls"][0]["args"]
    return Filler(schema, setup).restored(hidden)


def validator(schema):
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema, format_checker=FormatChecker())


validate = validator(SCHEMA).validate


@pytest.mark.parametrize("content", ["hashed", "masked"])
def test_placeholders_fit_the_schema_whatever_the_digests(content):
    for key in range(25):
        args = restored(ARGS, key=bytes([key]), content=content)
        validate(args)
        assert (args["action"], args["lines"], args["urgent"]) == ("cancel", ARGS["lines"], True)


def test_a_choice_is_kept_when_two_enums_share_it():
    schema = {"properties": {"a": {"enum": ["up", "in", "on"]}, "b": {"enum": ["on", "no"]}}}
    assert restored({"a": "on", "b": "on"}, schema) == {"a": "on", "b": "on"}
    assert restored({"a": "in", "b": "no"}, schema) == {"a": "in", "b": "no"}


@pytest.mark.filterwarnings("error")
def test_hashed_enums_and_offsets_come_back_as_values_that_the_sdk_takes():
    word = {"word": "Ada", "startOffset": "1.250s"}
    segment = {"startIndex": 12, "endIndex": 40}
    content = {
        "inputTranscription": {"text": "Ada", "languageCode": "zh-TW", "words": [word]},
        "modelTurn": {
            "parts": [{"executableCode": {"language": "PYTHON"}, "thoughtSignature": "c2lnbg=="}]
        },
        "groundingMetadata": {
            "groundingSupports": [{"segment": segment, "groundingChunkIndices": [1]}]
        },
    }
    sent = {"serverContent": content}
    hidden = Redactor(b"k", "hashed").frame("server", sent)
    again = Restorer({}, {}, iter(())).frame(hidden)
    got = types.LiveServerMessage.model_validate_json(json.dumps(again)).server_content
    assert float(got.input_transcription.words[0].start_offset.removesuffix("s")) >= 0
    assert got.model_turn.parts[0].executable_code.language is types.Language.PYTHON
    assert got.grounding_metadata.grounding_supports[0].grounding_chunk_indices == [0]
    assert "Ada" not in str(again)


def test_an_example_fits_the_schema():
    validate(Filler(SCHEMA).example())


def test_equal_values_stay_equal_and_keep_their_length():
    args = restored({"a": "Ada Lovelace", "b": "Ada Lovelace", "c": "Ada Lovelacf", "n": 120}, {})
    a, b, c, n = args.values()
    assert a == b != c
    assert (len(a), len(str(n)), type(n)) == (12, 3, int)


def test_the_sdks_spelling_of_a_schema_counts():
    text = {"type": "STRING", "min_length": "5"}
    schema = {"type": "OBJECT", "properties": {"a": {"any_of": [{"type": "INTEGER"}, text]}}}
    assert len(restored({"a": "hi"}, schema)["a"]) == 5


def test_a_schema_that_refers_to_itself_ends():
    schema = {"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]}
    assert "next" in Filler(schema).example()


@pytest.mark.parametrize("pattern", [r"^\+?[1-9]\d{7,14}$", r"^(a|bc)[^a-z]\w\s.\S$", r"^[^x]+$"])
def test_patterns_are_matched(pattern):
    fits = validator({"pattern": pattern})
    for seed in range(20):
        fits.validate(matching(pattern, seed))


@pytest.mark.parametrize("pattern", ["(?=b)a", "(", "((a{999}){999}){999}", r"\p{L}"])
def test_a_pattern_beyond_us_gives_the_schemas_own_example(pattern):
    schema = {"properties": {"a": {"type": "string", "pattern": pattern, "example": "fine"}}}
    assert restored({"a": "private"}, schema) == {"a": "fine"}
