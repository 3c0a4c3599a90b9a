"""The rules that judge what a test's player saw."""

import pytest

from tests.logs import STANDARD, THINKING, Log, imported, rules_of
from tracekit.rules.catalogue import GROUPS

RESUMES = {"sessionResumption": {}}


class Played(Log):
    def __init__(self, model=STANDARD, **setup):
        super().__init__()
        self.saw("script_start", injects=[])
        if model:
            self.setup(model, **setup).handle().user()

    def saw(self, event, **fields):
        return self.line("player", event=event, **fields)

    def leaves(self, after=10):
        return self.wait(after).close().saw("client_left")

    def cut(self):
        return self.reply().close("server", 1006)

    def again(self, times):
        for conn in range(2, 2 + times):
            self.on(conn).setup(STANDARD).close()
        return self


def working():
    return Played().call().wait(2000).app("task_waiting", call_id="c1", ran_ms=2000).wait(18_000)


def timeout(log, awaited, **fields):
    return log.saw("timeout", awaited=awaited, waited_ms=20_000, **fields)


def mismatch(expected):
    return Played().call().result().saw("mismatch", step=2, expected=expected, call_id="c1")


def state(busy):
    return Played().app("state", busy=busy).saw("expected_state", step=2, busy=True)


# For each rule, a test that it fails and the nearest one that it must not.
PAIRS = {
    "no-setup": (timeout(Played(None).client({"setup": {}}), "setup"), Played()),
    "crash": (Played().saw("exit", code=1), Played().cut().saw("exit", code=1)),
    "hang": (timeout(Played(), "reading"), Played().wait(4000)),
    "flood": (Played().saw("flood", of="frames", count=1001), Played()),
    "refused-frame": (
        Played().saw("refused").close("server", 1007),
        Played().close("server", 1007),
    ),
    "no-response": (
        timeout(working(), "response", call_id="c1").wait(10_000),
        timeout(working(), "response", call_id="c1").wait(2000).result().reply(),
    ),
    "hung-up": (Played().say().leaves(), Played().reply().leaves()),
    "left-at-turn-complete": (
        Played(THINKING).say().turn("IN_PROGRESS").leaves(),
        Played(THINKING).say().turn("IDLE").leaves(),
    ),
    "no-reconnect": (timeout(Played().cut(), "reconnect"), Played().cut().saw("client_left")),
    "reconnect-loop": (Played().cut().again(4), Played().cut().again(2)),
    "no-handle": (
        Played(**RESUMES).cut().on(2).setup(STANDARD, **RESUMES),
        Played(**RESUMES).cut().on(2).setup(STANDARD, sessionResumption={"handle": "handle-1"}),
    ),
    "session-stuck": (
        timeout(Played().call().close("server", 1006).again(1), "error_response", call_id="c1"),
        Played().call().close("server", 1006).again(1),
    ),
    "wrong-result": (mismatch("own_result"), mismatch("response")),
    "expectation-failed": (state(busy=False), state(busy=True)),
}


def test_each_rule_has_a_pair():
    assert set(PAIRS) == {rule.name for rule in GROUPS["Testing"]}


@pytest.mark.parametrize("rule", PAIRS)
def test_it_fires_on_one_and_not_on_the_other_raw_or_hashed(rule):
    for log, fires in zip(PAIRS[rule], (True, False), strict=True):
        path = log.saw("script_end").write()
        assert (rule in rules_of(path), rules_of(imported(path))) == (fires, rules_of(path))


@pytest.mark.parametrize("rule", PAIRS)
def test_none_fires_in_a_real_call(rule):
    log = Log()
    log.lines = [line for line in PAIRS[rule][0].lines if line["dir"] != "player"]
    assert not {*log.user().rules()} & set(PAIRS)
