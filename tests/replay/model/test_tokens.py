"""An ephemeral token has the limits, and fixes the settings, that it does at the service."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tracekit.replay.clock import virtual
from tracekit.replay.model.tokens import Tokens

ASKED = {
    "model": "mine",
    "generation_config": {"temperature": 1, "seed": 1},
    "sessionResumption": {"handle": "h"},
}
FIXED = {"model": "theirs", "generationConfig": {"temperature": 0}}


def token(**request):
    tokens = Tokens()
    return tokens.among([tokens.create(request)["name"]])


@pytest.mark.parametrize(
    ("request_", "setup"),
    [
        ({}, ASKED),
        ({"bidiGenerateContentSetup": FIXED}, FIXED),
        (
            {"bidiGenerateContentSetup": FIXED, "fieldMask": "model,generationConfig.temperature"},
            {
                "model": "theirs",
                "generationConfig": {"temperature": 0, "seed": 1},
                "sessionResumption": {"handle": "h"},
            },
        ),
        ({"fieldMask": "session_resumption,generationConfig,tools.0"}, {"model": "mine"}),
    ],
)
def test_what_it_fixes(request_, setup):
    assert token(**request_).applied({"setup": ASKED}) == {"setup": setup}


async def test_it_opens_sessions_for_a_minute_and_lasts_half_an_hour():
    with virtual.running(True):
        soon = (datetime.now(UTC) + timedelta(seconds=5)).isoformat().replace("+00:00", "Z")
        usual, brief = token(), token(expireTime=soon)
        assert (usual.refusal(True), brief.refusal(True)) == (None, None)
        await asyncio.sleep(61)
        assert "new_session_expire_time" in usual.refusal(True).reason
        assert (usual.refusal(False), brief.refusal(False)) == (None, (1011, "Token has expired"))
        await asyncio.sleep(1800)
        assert usual.refusal(False) == (1011, "Token has expired")
