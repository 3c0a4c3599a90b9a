import json
from pathlib import Path

import jsonschema
import pytest

from tests.logs import ROOT
from tracekit.replay.script.scenarios import BUILT_IN, find_scenarios
from tracekit.yaml_file import parse_yaml

CLEAN = "description: Mine\nsteps:\n  - await: user\n  - {call: a, args: {day: 2026-01-02}}\n"


def test_the_built_in_files_fit_the_published_schema():
    schema = json.loads((ROOT / "schemas" / "scenario.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    files = list((ROOT / "tracekit" / "replay" / "script" / "built_in").iterdir())
    assert sorted(path.stem for path in files) == sorted(BUILT_IN)
    for path in files:
        jsonschema.Draft202012Validator(schema).validate(parse_yaml(path.read_bytes()))


def test_a_file_as_people_save_it_reads_the_same():
    Path("clean.yaml").write_text(CLEAN)
    typed = "\ufeff\n" + CLEAN.replace("steps", "Steps").replace("await: user", "Await: User")
    Path("typed.yml").write_bytes(typed.replace("\n", "\r\n\r\n").encode())
    steps = [{"await": "user"}, {"call": "a", "args": {"day": "2026-01-02"}}]
    Path("tabs.json").write_text(json.dumps({"description": "Mine", "steps": steps}, indent="\t"))
    clean, tabs, typed = find_scenarios(".")
    assert clean.steps == tabs.steps == typed.steps
    assert clean.steps[1].requests[0].args == {"day": "2026-01-02"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a description and steps"),
        ("steps: [", "line 1"),
        (CLEAN + "  - sya: Hello", "step 3: Additional properties are not allowed ('sya'"),
        (CLEAN + "  - {say: Hello, pause: 1}", "step 3: expected exactly one of"),
        (CLEAN + "  - pause: soon", "step 3: pause: 'soon' is not of type 'number'"),
        (CLEAN + "  - cancel: b", "step 3: no earlier step calls b"),
        (CLEAN + "  - send: {toolCall: {functionCalls: [{name: wipe}]}}", "step 3: use `call`"),
        (CLEAN + "fails_on: [stuck-bussy]", "did you mean stuck-busy?"),
        (CLEAN + "  - expect: {no_response: b}", "step 3: no earlier step calls b"),
        (CLEAN + "  - expect: {}", "step 3: expect: expected exactly one of call, no_response"),
        (CLEAN + "  - {pause: 1, with: usage}", "step 3: expected it to go with one of say"),
        (CLEAN + "  - call: {b: {arg: {}}}", "step 3: call: b: Additional properties"),
        ("[" * 500, "nested more than 100 deep"),
        ("#" * 300_000, "over 256 KiB"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_gets_one_line(cli, text, message):
    Path("mine.yaml").write_text(text)
    result = cli("test", "--scenario", "mine.yaml", "--list")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert result.stderr.startswith("tracekit: mine.yaml: ")
    assert message in result.stderr
