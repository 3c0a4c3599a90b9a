import json
from pathlib import Path

import pytest

import tracekit
from tests.index.fleet import INDEX, indexed_rows, known_sessions, on_disk
from tests.logs import STANDARD, THINKING, Log, imported
from tracekit.index import parquet_writer
from tracekit.protocol.describe import describe
from tracekit.trace import keys
from tracekit.trace.format.sealing import public_seal_key

MARKER = "Zanzibar Quokka"


def tool_round():
    log = Log(THINKING).user().wait(300).say(100).turn("IN_PROGRESS").wait(1000).call()
    log.app("tool_started", call_id="c1").wait(490).result().wait(200).say(100)
    usage = {"responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}]}
    return log.server({"usageMetadata": usage}).turn("IDLE").close()


def assert_findings_equal_check(cli, sql, *folder):
    def in_order(findings):
        return sorted(findings, key=lambda one: (one["path"], one["seq"], one["message"]))

    checked = json.loads(cli("check", "--format", "json", *folder).stdout)["findings"]
    assert checked
    assert in_order(sql("FROM findings", *folder)) == in_order(checked)


def test_findings_equal_check(cli, sql):
    known_sessions()
    for level in ("hashed", "masked", "full"):
        imported(Log(THINKING).user().call("odd id!").turn("IDLE").write(), content=level)
    assert_findings_equal_check(cli, sql)


def test_findings_equal_check_on_real_sessions(cli, sql, captures):
    Path("traces").mkdir()
    for number, path in enumerate(captures.rglob("*.jsonl")):
        Path("traces", f"{number}.jsonl").symlink_to(path.absolute())
    assert_findings_equal_check(cli, sql)


def test_a_tool_round_in_each_table(sql):
    imported(tool_round().write())
    assert sql("SELECT model, events, calls, tokens, cost_usd, finished FROM sessions") == [
        {"model": THINKING, "events": 12, "calls": 1, "tokens": 1000, "cost_usd": 0.012}
        | {"finished": True}
    ]
    [interaction] = sql("FROM interactions")
    assert (interaction["first_audio_ms"], interaction["first_substantive_ms"]) == (300, 2010)
    assert interaction["barge_in_stop_ms"] is None
    [call] = sql("FROM tool_calls")
    assert (call["call_id"], call["name"], call["stage"]) == ("c1", "lookup", "CONFIRMED")
    assert (call["issued_ms"], call["started_ms"], call["duration_ms"]) == (1340, 1350, 500)
    assert (call["outcome"], call["confirmation_inferred"]) == ("success", True)
    assert sql("SELECT direction, modality, tokens, cost_usd FROM usage") == [
        {"direction": "out", "modality": "audio", "tokens": 1000, "cost_usd": 0.012}
    ]
    assert sql("SELECT event, server FROM events WHERE call_id = 'c1' ORDER BY seq") == [
        {"event": "tool_call", "server": "TOOL_RUNNING"},
        {"event": "tool_started", "server": "TOOL_RUNNING"},
        {"event": "tool_response", "server": "IN_PROGRESS"},
    ]


def test_events_equal_the_steps_of_load_across_many_runs(sql, monkeypatch):
    monkeypatch.setattr(parquet_writer, "LONGEST_RUN", 2)
    paths = [imported(tool_round().mic().mic().mic(peak=peak).write()) for peak in (10, 9000)]
    found = sql("SELECT path, seq, t_ms, summary, server, message FROM events ORDER BY path, seq")
    assert [tuple(row.values()) for row in found] == [
        (str(path), event.seq, event.t_ms, describe(event), state.server, event.body)
        for path in sorted(paths)
        for event, state, _ in tracekit.load(path).steps
    ]


@pytest.mark.parametrize(
    "comments",
    [
        "SELECT comment FROM DUCKDB_VIEWS",
        "SELECT column_comment FROM information_schema.columns",
        "SELECT description FROM pg_description",
    ],
)
def test_each_catalogue_has_the_comments(comments, sql):
    Path("traces").mkdir()
    assert sql(f"FROM ({comments}) AS comments(text) WHERE text <> ''")


def test_every_column_has_the_type_and_comment_that_schema_shows(cli, sql):
    shown = json.loads(cli("sql", "--schema", "--format", "json").stdout)
    query = """SELECT table_name AS "table", column_name AS "column", data_type AS type, comment
               FROM duckdb_columns() WHERE NOT internal"""
    assert all(column["comment"] for column in shown)
    assert len({column["table"] for column in shown}) == 7
    Path("traces").mkdir()
    assert sorted(sql(query), key=repr) == sorted(shown, key=repr)
    imported(tool_round().on(2).close("server", 1011).write())
    assert sorted(sql(query), key=repr) == sorted(shown, key=repr)


def private_log():
    log = Log(STANDARD, systemInstruction={"parts": [{"text": MARKER}]}).user(MARKER).mic()
    log.call(args={"who": MARKER, MARKER: 1, "pin": 7312958}).app("note", text=MARKER)
    log.app("side_effect", call_id="c1", key=MARKER, status="committed")
    log.app("side_effect", call_id="c1", key=MARKER, status="committed")
    log.result(response={"output": MARKER}).say(transcript=MARKER)
    log.server({"sessionResumptionUpdate": {"newHandle": MARKER}, "future": MARKER})
    return log.close("server", 1011, "ask quokka@example.com")


@pytest.mark.parametrize("kind", ["log", "masked", "full", "sealed"])
def test_the_index_holds_only_what_a_hashed_trace_would(kind, sql):
    log = private_log()
    if kind == "log":
        log.lines.insert(0, {"event": "header", "tags": {"key": "AIza" + "Quokka" * 5 + "12345"}})
        log.write("traces/log.jsonl")
    elif kind == "sealed":
        imported(log.write(), seal_to=public_seal_key(keys.ensure_key("seal")))
    else:
        imported(log.write(), content=kind)
    assert sql("SELECT count(*) AS n FROM events") == [{"n": 12}]
    stored = on_disk()
    audio = log.lines[-9]["message"]["realtimeInput"]["audio"]["data"]
    assert "duplicate-execution" in stored
    assert not [one for one in ("quokka", "7312958", audio[:40].lower()) if one in stored.lower()]
    assert not [path for path in (INDEX, *INDEX.rglob("*")) if path.stat().st_mode & 0o077]


def test_equal_arguments_match_at_every_level_and_kept_ones_are_clear(sql):
    Path("pyproject.toml").write_text('[tool.tracekit]\nkeep = ["lookup.args.id"]')
    log = Log(STANDARD).call(args={"who": MARKER, "id": "INV-1"}).write("traces/log.jsonl")
    imported(log, keep=("lookup.args.id",))
    imported(log, content="full")
    assert sql("SELECT args->>'id' AS id, count(*) AS n FROM tool_calls GROUP BY args") == [
        {"id": "INV-1", "n": 3}
    ]


def test_one_traces_declarations_do_not_reveal_anothers_keys():
    schema = {"properties": {"Quokka": {"type": "STRING"}}}
    tools = [{"functionDeclarations": [{"name": "lookup", "parameters": schema}]}]
    for folder, setup in (("traces/a", {"tools": tools}), ("traces/b", {})):
        imported(Log(STANDARD, **setup).call(args={"Quokka": "x"}).write(), folder, content="full")
    revealed = {row[-1][:8] for row in indexed_rows()["events"] if "Quokka" in str(row)}
    assert revealed == {"traces/a"}
