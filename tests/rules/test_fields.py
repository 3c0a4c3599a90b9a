"""Requests that the service refuses, and the table of fields behind them."""

from typing import get_args

import pytest
from google.genai import types

import tracekit
from tests.logs import STANDARD, Log, imported
from tracekit.protocol.client_fields import misfits
from tracekit.protocol.shape import fold
from tracekit.trace.source import open_source

OLDER = "gemini-3.1-flash-live-preview"
UNKNOWN = "Invalid JSON payload received. Unknown name \"{}\" at 'setup': Cannot find field."
INVALID = "Request contains an invalid argument."


def tool(**schema):
    declared = {"name": "f", "parameters": {"properties": {"additionalProperties": schema}}}
    return {"tools": [{"function_declarations": [declared]}]}


def asking(model=STANDARD, **setup):
    return Log().client({"setup": {"model": model, **setup}})


def found(log):
    raw, hashed = (
        [one for one in tracekit.check(path).findings if one.rule == "invalid-request"]
        for path in (log.write(), imported(log.write()))
    )
    assert [(one.seq, one.message) for one in raw] == [(one.seq, one.message) for one in hashed]
    return [f"{one.message} {one.help}" for one in raw]


@pytest.mark.parametrize(
    ("log", "reason", "said"),
    [
        (asking(speechConfig={}), UNKNOWN.format("speechConfig"), "into setup.generationConfig"),
        (asking(extra=1, voice="Puck"), UNKNOWN.format("voice"), "cannot have the field voice"),
        (asking(systemInstruction="Be brief."), "", "setup.systemInstruction must be an object"),
        (asking(**tool(**{"$schema": "x"})), UNKNOWN.format("$schema"), "parameters_json_schema"),
        (asking(**tool(type=["string", "null"])), UNKNOWN.format("type"), "type is a list"),
        (asking(OLDER), "Cannot extract voices from a non-audio request.", "no responseModalities"),
        (asking("gemini-4-live", tools=[{"url_context": {}}]), INVALID, "urlContext"),
        (Log(STANDARD).client({"setup": {"model": STANDARD}}), INVALID, "second setup"),
        (
            Log(STANDARD).client({"realtimeInput": {"text": "Hello", "turnComplete": True}}),
            UNKNOWN.format("turnComplete"),
            "realtimeInput cannot have the field turnComplete",
        ),
    ],
)
def test_a_refusal_names_its_cause_raw_and_hashed(log, reason, said):
    assert found(log) == []
    [text] = found(log.close("server", 1007, reason))
    assert said in text


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (Log(STANDARD, newField={}).user(), UNKNOWN.format("other")),
        (asking(newField={}), "Requested voice api_name 'alloy' is not available"),
        (asking(**tool(type="string")), UNKNOWN.format("other")),
        (Log(OLDER).user(), INVALID),
    ],
)
def test_what_the_server_accepted_or_did_not_blame_is_no_finding(log, reason):
    assert found(log.close("server", 1007, reason)) == []


def everything(kind, above=()):
    """A message of this type of the SDK's, with every field that it can have."""
    while get_args(kind):
        kind = get_args(kind)[0]
    if kind in above or not hasattr(kind, "model_fields"):
        return None
    known = kind.model_fields.items()
    return {name: everything(one.annotation, (*above, kind)) for name, one in known}


def test_the_table_has_every_field_of_the_sdks_types():
    message = everything(types.LiveClientMessage)
    message["setup"]["tools"] = everything(types.Tool)
    message["setup"]["system_instruction"] = everything(types.Content)
    message["setup"]["realtime_input_config"] = everything(types.RealtimeInputConfig)
    assert list(misfits(message, vertex=True)) == []
    only_vertex = {fold(one.name) for one in misfits(message, vertex=False)}
    assert only_vertex == {"additionalproperties", "defs", "ref"}


def test_no_frame_that_the_real_service_was_sent_misfits(captures):
    paths = [*captures.glob("pydantic-ai/*.jsonl"), *captures.glob("kotlin-genai/*.log")]
    events = [one for path in paths for one in open_source(path).events()]
    sent = [one.body for one in events if one.dir == "client" and one.is_frame]
    assert len(sent) > 50
    assert [one for body in sent for one in misfits(body, vertex=False)] == []
