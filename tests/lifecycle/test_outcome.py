import json

import pytest

from tests.lifecycle.test_silences import OLD, analysed, caller
from tests.logs import STANDARD, THINKING, Log, imported

ERROR = {"error": {"code": 500, "status": "INTERNAL"}}


def asks(model=OLD):
    return Log().client({"setup": {"model": model}})


def talked(model=OLD):
    return Log(model).user().reply()


def with_caller():
    return caller(Log(OLD), "open").user()


CALLS = {
    "completed": [
        talked().close(),
        talked(),
        talked().close("client", 1011),
        talked().close("server", 1000),
        talked().close("server", 1006).on(2).setup(OLD).close(),
        talked().app("hang_up", by="caller").close("server", 1011),
        Log(OLD).user().call().result(ok=False).call("c2").result("c2").reply().close(),
        talked().call(name="hang_up").wait(500).close(),
        talked(STANDARD).wait(4000).voice(1200).heard().wait(9000).close(),
    ],
    "tool_failed": [
        Log(OLD).user().call().result(ok=False).reply().close(),
        Log(THINKING).user().call().reply(400, "IDLE").close(),
    ],
    "gave_up": [
        talked().user().wait(6000).close(),
        Log(OLD).user().call().wait(12_000).close(),
        Log(STANDARD).voice(1200).wait(4000).voice(1200).wait(4000).close(),
        caller(with_caller().wait(500).reply().wait(6000), "close", by="caller"),
    ],
    "dropped": [
        talked().close("server", 1011),
        talked().close("server", 1006).wait(3000).app("hang_up", by="caller"),
        talked().close("server", 1008).on(2).client({"setup": {}}).close("server", 1008),
        talked().client({"setup": {}}).close("server", 1007),
        talked().user().wait(300).close("server", 1000),
        talked().server(ERROR).close("client", 1011),
        talked().user().wait(6000).app("hang_up", by="app"),
    ],
    "refused": [asks().close("server", 1007), asks().server(ERROR).close("client", 1011)],
    "cut_off": [talked().app("process_ended", by="sigterm")],
}


@pytest.mark.parametrize(
    ("outcome", "log"), [(outcome, log) for outcome, logs in CALLS.items() for log in logs]
)
def test_each_call_has_its_outcome(outcome, log):
    assert analysed(log.write()).outcome() == outcome


def test_a_trace_that_breaks_off_was_cut_off_unless_the_call_was_over():
    for log, outcome in (talked(), "cut_off"), (talked().close(), "completed"):
        path = imported(log.write(), outcome)
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
        assert analysed(path).outcome() == outcome


def test_it_is_a_column_and_a_filter(cli):
    for outcome, logs in CALLS.items():
        imported(logs[0].write(f"{outcome}.jsonl"))
    listed = json.loads(cli("ls", "--format", "json").stdout)
    assert sorted(one["outcome"] for one in listed) == sorted(CALLS)
    chosen = json.loads(cli("ls", "--outcome", "gave-up,Refused", "--format", "json").stdout)
    assert sorted(one["outcome"] for one in chosen) == ["gave_up", "refused"]
    assert "gave_up" in cli("ls").stdout
    assert "expected one of" in cli("ls", "--outcome", "bad").stderr
