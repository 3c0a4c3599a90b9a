import pytest

from tests.logs import THINKING, Log
from tracekit.trace import keys
from tracekit.trace.format.sealing import public_seal_key


@pytest.fixture
def overlapping():
    """Two calls whose times cross: neither lies inside the other. IDLE comes with one open."""
    log = Log(THINKING).user().wait(300).say(100).turn("IN_PROGRESS")
    log.call("c1", args={"who": "Quokka"}).wait(100).call("c2").wait(400).result("c1")
    log.turn("IDLE").wait(200).result("c2", ok=False).say(50)
    usage = {"promptTokenCount": 70, "responseTokenCount": 30}
    log.server({"usageMetadata": usage}).turn("IDLE").close()
    about = {"trace_id": "t1", "started_at": "2027-01-05T23:59:59Z", "tags": {"task": "refund"}}
    log.lines.insert(0, {"event": "header", "parent": "t0", **about})
    return log


@pytest.fixture
def seal_to():
    """The public half of the key in the key folder."""
    return public_seal_key(keys.ensure_key("seal"))
