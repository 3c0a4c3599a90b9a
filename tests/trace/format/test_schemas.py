import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import tracekit
from tests.live import HELLO, ask, only_trace, recorded, take, traces
from tests.logs import CASES, ROOT, SAMPLES, imported


def validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


TRACE, FRAME_LOG = validator("trace"), validator("frame-log")


def problems(schema, *paths):
    lines = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    assert lines
    return [error.message for line in lines for error in schema.iter_errors(line)]


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
async def test_what_the_recorder_writes_fits_the_schema(content, cli):
    public = json.loads(cli("keygen", "--format", "json").stdout)["seal_to"]
    async with recorded(HELLO, content=content, seal_to=public) as session:
        tracekit.recording(session).watch(busy=lambda: True)
        tracekit.recording(session).mark("footer", message={}, link=1, signature="", public_key="")
        await ask(session)
        await take(session, 3)
    assert only_trace().events[-1].kind == "close"
    assert problems(TRACE, *traces()) == []


def test_imports_and_samples_fit_the_schema():
    Path("bad.jsonl").write_text('{"dir": "server", "message": {}}\nbroken\n')
    logs = [*CASES.glob("ok-*.jsonl"), Path("bad.jsonl")]
    assert problems(TRACE, *map(imported, logs), *(SAMPLES / "traces").glob("*.jsonl")) == []
    assert problems(TRACE, *(ROOT / "tests" / "compatibility").glob("v*/*.jsonl")) == []


def test_the_cases_are_frame_logs_and_are_not_traces():
    assert problems(FRAME_LOG, *CASES.glob("*.jsonl")) == []
    assert problems(TRACE, CASES / "stuck-busy.jsonl")
