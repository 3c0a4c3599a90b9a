"""Scenario files as the `explore` of format version 2 saved them. Never regenerate these."""

from pathlib import Path

from tests.replay.explore.sample_clients import verdict
from tracekit.replay.script.scenarios import load_scenario
from tracekit.replay.script.schemas import typed
from tracekit.replay.script.steps import requests_in

SAVED = Path(__file__).with_name("v2") / "scenarios"


async def test_a_correct_client_passes_a_saved_order():
    found = await verdict(SAVED / "long-order.yaml")
    assert found.result == "pass"
    assert len(found.observed.situations) == len(load_scenario(SAVED / "long-order.yaml").steps)


def test_a_tool_gets_the_arguments_that_were_saved():
    texts = {"time": "10:30", "zip": "02134", "land": "NO", "day": "2027-03-05", "e": "1e3"}
    texts |= {"o": "0o17", "name": "Zoë: #1"}
    others = {"count": 7, "price": 1.5, "big": 1e20, "sure": True, "none": None}
    schema = {"type": "OBJECT", "properties": {name: {"type": "STRING"} for name in texts}}
    request = next(requests_in(load_scenario(SAVED / "odd-arguments.yaml").steps))
    assert typed(request.args, schema, schema) == texts | others
