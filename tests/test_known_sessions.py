"""Every synthetic case and every real capture gives exactly its expected rules."""

import json

import pytest

from tests.logs import CASES, imported, rules_of

EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_gives_its_rules_raw_and_at_every_level(name):
    expected = sorted(EXPECTED[name])
    assert rules_of(CASES / name) == expected
    for content in ("hashed", "masked", "full"):
        assert rules_of(imported(CASES / name, content, content=content)) == expected


def test_real_captures_give_their_rules_raw_and_hashed(captures):
    listed = json.loads((captures / "expected.json").read_text())
    expected = {name: sorted(rules) for name, rules in listed.items()}
    assert expected
    assert {name: rules_of(captures / name) for name in expected} == expected
    assert {name: rules_of(imported(captures / name)) for name in expected} == expected
