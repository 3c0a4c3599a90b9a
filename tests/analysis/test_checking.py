from pathlib import Path

import pytest

import tracekit
from tests.logs import CASES, SAMPLES, STANDARD, Log
from tracekit.analysis import batch
from tracekit.analysis.run import Analysis
from tracekit.errors import TracekitError
from tracekit.protocol.describe import describe
from tracekit.settings import Settings
from tracekit.trace.source import open_source


def test_an_empty_folder_is_an_error():
    Path("empty").mkdir()
    with pytest.raises(TracekitError, match="nothing was checked"):
        tracekit.check("empty")


def test_a_finding_is_given_once_as_soon_as_it_is_certain():
    source = open_source(Log(STANDARD).call().result().result().say().turn().write())
    analysis, given = Analysis(source, Settings()), {}
    for event in source.events():
        analysis.feed(event)
        if new := analysis.take_findings():
            given[event.seq] = [finding.rule for finding in new]
    assert given == {5: ["duplicate-response"]}


def test_workers_give_the_same_reports_in_order_and_carry_on_past_a_bad_file(monkeypatch):
    Path("bad.jsonl").write_text("nonsense")
    paths = [*sorted(CASES.glob("re*.jsonl")), Path("bad.jsonl"), CASES / "stuck-busy.jsonl"]

    def checked():
        return [
            (path, str(one) if isinstance(one, TracekitError) else one)
            for path, one in batch.check_files(paths, Settings())
        ]

    alone = checked()
    monkeypatch.setattr(batch, "_workers", lambda paths: 2)
    assert checked() == alone
    assert "bad.jsonl" in alone[-2][1] and alone[-1][1].findings[0].rule == "stuck-busy"


@pytest.mark.parametrize(("ignore", "found"), [((), True), (("reducer-disagrees",), False)])
def test_the_reducers_rule_can_be_ignored_like_any_other(ignore, found):
    paths, reducer = [CASES / "ok-thinking-tool-round.jsonl"], f"{SAMPLES / 'reducers.py'}:naive"
    [(_, report)] = batch.check_files(paths, Settings(ignore=ignore), reducer)
    assert bool(report.findings) is found


def private_log():
    log = Log(STANDARD).user("secret-1").heard("secret-2").say(transcript="secret-3")
    log.call(args={"card": "secret-4"}).client({"secret-5": 1}).app("own", note="secret-6").cancel()
    log.app("app_log", level="error", text="secret-0")
    for _ in range(2):
        log.app("side_effect", call_id="c1", key="secret-7", status="committed")
    return log.client({"realtimeInput": {"text": "secret-8"}})


def test_an_event_can_be_described_without_anything_private():
    events = tracekit.load(private_log().write()).events
    lines = "\n".join(describe(event, private=False) for event in events)
    assert "secret" not in lines and "side_effect call_id=c1 status=committed" in lines


@pytest.mark.parametrize("form", ["text", "json", "junit", "github"])
def test_check_prints_nothing_private_even_from_a_raw_log(cli, form):
    log = private_log().reply().user("secret-9").wait(12_000).close()
    printed = cli("check", log.write(), "--format", form).output
    assert "duplicate-execution" in printed and "secret" not in printed


def test_the_python_clients_ordinary_shutdown_is_shown_as_such():
    close = tracekit.load(Log(STANDARD).close(code=1011).write()).events[-1]
    assert describe(close) == "closed by client (ordinary Python shutdown)"
