import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import tracekit
from tests.index.calls import dropped, healthy, write_call
from tests.logs import STANDARD, THINKING, Log
from tracekit.query.filters import parse_moment
from tracekit.trace.keys import Keys, ensure_key
from tracekit.trace.redaction.redactor import digest_token


@pytest.fixture
def found(cli):
    """The numbers of the calls that `ls` lists."""

    def run(*arguments):
        result = cli("ls", *arguments, "--format", "json")
        assert result.exit_code == 0, result.stderr
        return [int(one["trace_id"][:8], 16) for one in json.loads(result.stdout)]

    return run


@pytest.fixture
def calls():
    return [
        write_call(healthy(), 0, tags={"release": "1.3", "region": "eu"}),
        write_call(dropped(), 1, hours=24, tags={"release": "1.4", "region": "eu"}),
        write_call(healthy(model=THINKING), 2, hours=30, tags={"release": "1.4", "o'k": "a=b"}),
    ]


def test_each_filter(calls, found):
    for arguments, expected in [
        ("--tag release=1.4 --tag region=eu", [1]),
        ("--tag release=1.3 --tag release=1.4 --tag o'k=a=b", [2]),
        ("--since 2026-03-02 --until 2026-03-02T08:00+02:00", [1]),
        ("--rule ABNORMAL_CLOSE,slow-call", [1]),
        (f"--model models/{STANDARD.upper()} --limit 1", [1]),
        ("--tag release=1", []),
    ]:
        assert found(*arguments.split()) == expected, arguments
    assert found(calls[0], calls[2], "--limit", 1) == [2]


def test_a_listing_from_the_index_equals_one_from_the_files(calls, cli):
    assert (
        cli("ls", "--limit", 9, "--format", "json").stdout == cli("ls", "--format", "json").stdout
    )


def test_check_export_and_sql_take_them_and_no_match_is_not_fine(calls, cli, sql):
    assert [cli("check", "--tag", f"release={one}").exit_code for one in ("1.3", "9")] == [0, 2]
    assert cli("export", "parquet", "--rule", "abnormal-close", "--out", "out").exit_code == 0
    query = "SELECT trace_id FROM 'out/events/*/*.parquet' UNION SELECT trace_id FROM events"
    assert sql(query, "--until", "2026-03-03", "--tag", "region=eu", "--limit", 1) == [
        {"trace_id": "00000001" * 2}
    ]


def test_a_value_is_found_whole_at_every_level_and_only_in_tools(found):
    args = {"id": "INV-2041", "to": ["ann@example.com"], "card": 4111111111111111, "sum": 12.0}
    ways = [{}, {"content": "masked"}, {"content": "full"}, {"keep": ("lookup.args",)}]
    for number, way in enumerate(ways):
        write_call(healthy(args=args), number, **way)
    response = {"id": "c1", "name": "lookup", "response": {"rows": [{"id": "INV-2041"}]}}
    write_call(Log(STANDARD).call().client({"toolResponse": {"functionResponses": [response]}}), 4)
    write_call(healthy(args={"id": "INV-20411"}).user("INV-2041"), 5)
    assert found("--value", "INV-2041") == [0, 1, 2, 3, 4]
    for value in ("ann@example.com", "4111111111111111", "12"):
        assert found("--value", value) == [0, 1, 2, 3], value
    assert found("--value", "lookup", "--value", "output") == []


def test_a_value_is_found_as_a_key(found):
    response = {"id": "c1", "name": "lookup", "response": {"balances": {"john_smith": 10}}}
    log = Log(STANDARD).call().client({"toolResponse": {"functionResponses": [response]}})
    for number, content in enumerate(["hashed", "masked", "full"]):
        write_call(log, number, content=content)
    write_call(log, 3, keep=("lookup.response",))
    write_call(healthy(args={"value": None}), 4)
    assert found("--value", "john_smith") == [0, 1, 2, 3]


def test_traces_with_another_digest_key_are_not_passed_over_in_silence(cli):
    write_call(healthy(args={"id": "INV-1"}), 1, keys=Keys.throwaway())
    for listed in (0, 1):
        result = cli("ls", "--value", "INV-1")
        assert (result.exit_code, result.stdout.count("00000002" * 2)) == (2, listed)
        assert "1 trace: --value needs the digest key" in result.stderr
        write_call(healthy(args={"id": "INV-1"}), 2)


def test_digest_in_sql_gives_what_a_trace_stores(sql):
    args = {"id": "Zoë's 请求", "sum": 12.5, "whole": 100.0, "count": 7}
    write_call(healthy(args=args), 1)
    query = """SELECT args, digest('Zoë''s 请求') AS id, digest(12.50) AS sum, digest(7) AS count,
               digest(100.0) AS whole, digest(NULL) AS nothing FROM tool_calls"""
    [row] = sql(query)
    assert {*row.pop("args").values(), None} == {*row.values()}
    assert row["count"] == digest_token(ensure_key("digest"), "number", "7")


def test_digest_is_never_silent_about_another_key(cli):
    query = "SELECT count(*) AS n FROM tool_calls WHERE contains(args, digest('INV-1'))"
    write_call(healthy(args={"id": "INV-1"}), 1, keys=Keys.throwaway())
    for answer in ("", "n\n1\n"):
        result = cli("sql", query)
        assert (result.exit_code, result.stdout) == (2, answer)
        assert "cannot match 1 call recorded with another digest key" in result.stderr
        write_call(healthy(args={"id": "INV-1"}), 2)
    assert cli("sql", "FROM sessions").exit_code == 0
    with pytest.warns(UserWarning, match="another digest key"):
        tracekit.connect().close()


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_a_time_of_day_and_yesterday_are_local_and_the_window_is_printed(in_tokyo, calls, cli):
    now = datetime.now(UTC)
    for text in ("14:00", "0:05", "23:59:59"):
        assert timedelta(0) <= now - parse_moment(text) < timedelta(days=1)
    assert parse_moment("14:00").hour == parse_moment("Yesterday 14:00").hour == 5
    assert parse_moment("today") - parse_moment("yesterday") == timedelta(days=1)
    since = parse_moment("0:00")
    assert parse_moment("23:59:59", after=since) - since == timedelta(days=1, seconds=-1)
    said = cli("ls", "--since", "2026-03-02").stderr
    assert said.startswith("Calls that began from 2026-03-02 00:00:00 UTC (09:00 JST) to now")


def test_an_age_counts_back_from_now():
    assert abs(datetime.now(UTC) - parse_moment(" 1.5H ") - timedelta(minutes=90)).seconds < 60


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--tag", "release", "KEY=VALUE"),
        ("--since", "01/02/2026", "such as 2026-10-15"),
        ("--since", "25:00", "14:00 or yesterday"),
        ("--until", "6M", "m (minutes)"),
        ("--since", "999999999w", "such as 2026-10-15"),
        ("--rule", "abnormal-clse", "abnormal-close"),
        ("--rule", "", "rule"),
        ("--value", " ", "some text"),
        ("--value", "\udcff", "UTF-8"),
        ("--limit", "0", "range"),
    ],
)
def test_a_bad_filter_is_named(flag, value, cause, cli):
    Path("traces").mkdir()
    result = cli("ls", flag, value)
    assert (result.exit_code, cause in result.stderr) == (2, True)
