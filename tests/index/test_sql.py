import csv
import json
import os
import re
from pathlib import Path

import pytest

from tests.logs import ROOT, STANDARD, THINKING, Log, imported
from tracekit.cli import sql as command
from tracekit.index.named import named_queries


def dated(log, name, day="2027-01-05", **tags):
    log.lines.insert(0, {"event": "header", "started_at": f"{day}T23:30:00Z", "tags": tags})
    return log.write(name)


@pytest.fixture
def traces():
    slow = Log(THINKING).user().wait(400).say().turn("IN_PROGRESS").call(name="slow").turn("IDLE")
    slow.wait(2990).result(name="slow", ok=False).close("server", 1011, "deadline")
    usage = {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 2000}]}
    quick = Log(STANDARD).user().call(name="quick").wait(100).result(name="quick").wait(90).say()
    quick.server({"usageMetadata": usage}).turn().close()
    dated(slow, "traces/slow.jsonl")
    dated(quick, "traces/quick.jsonl", "2027-01-06")


NAMED = {
    "findings-by-day": [
        ["2027-01-05", "abnormal-close", "error", 1, 1],
        ["2027-01-05", "pending-call-at-idle", "error", 1, 1],
    ],
    "slowest-tools": [["slow", 1, 1, 0, 3000, 3000, 3000], ["quick", 1, 0, 0, 100, 100, 100]],
    "latency-by-model": [
        [STANDARD, "first_audio_ms", 1, 200, 200, 200],
        [THINKING, "first_audio_ms", 1, 400, 400, 400],
        [STANDARD, "first_substantive_ms", 1, 200, 200, 200],
        [STANDARD, "task_complete_ms", 1, 220, 220, 220],
    ],
    "cost-by-modality": [[STANDARD, "in", "audio", 2000, 0.006]],
    "close-codes": [["client", 1000, 1, 1, None], ["server", 1011, 1, 1, "deadline"]],
    "how-calls-end": [["completed", 1, 0.5, 250, 0.006], ["dropped", 1, 0.5, 3450, None]],
    "where-time-goes": [
        ["tool", "slow", 1, 3.0, 0.831, 3000, 3000],
        ["model", None, 2, 0.4, 0.1136, 205, 381],
        ["model_after_tool", "quick", 1, 0.1, 0.0249, 90, 90],
        ["tool", "quick", 1, 0.1, 0.0277, 100, 100],
        ["model_after_tool", "slow", 1, 0.0, 0.0028, 10, 10],
    ],
    "why-cost-grows": [[STANDARD, 1, 1, 2000, 2000, 0, 0.006, 0.006]],
    "calls-open-at-idle": [
        [6, "slow", "c1", THINKING, "RESULT_RECEIVED", 3000, "traces/slow.jsonl"]
    ],
}


@pytest.mark.parametrize("name", named_queries())
def test_named_query(name, traces, sql):
    found = [[value for key, value in row.items() if key != "trace_id"] for row in sql(name)]
    assert found == NAMED[name]


def test_named_queries_are_listed(cli):
    assert {one["name"] for one in json.loads(cli("sql", "--list", "--format", "json").stdout)} == (
        set(NAMED)
    )


def test_the_queries_in_the_docs_run(traces, cli):
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL)
    assert queries
    assert [cli("sql", query).stderr for query in queries] == [""] * len(queries)


def test_a_query_from_an_argument_a_file_or_stdin(traces, cli):
    query = "\ufeff-- 幾通?\r\n\r\nselect count(*) AS n\r\nfrom SESSIONS; -- done\r\n"
    Path("q.sql").write_bytes(query.encode())
    results = [
        cli("sql", "SELECT count(*) AS n FROM sessions"),
        cli("sql", "--file", "q.sql"),
        cli("sql", input=query.encode()),
        cli("sql", "-", input=query.encode()),
    ]
    assert [result.stdout for result in results] == ["n\n2\n"] * 4


@pytest.mark.parametrize(
    ("args", "stdin", "cause"),
    [
        (["SELEC 1"], b"", "syntax error"),
        (["SELECT nope FROM events"], b"", "nope"),
        (["SELECT summary::INT FROM events", "--format", "json"], b"", "Conversion Error"),
        (["slowest-tool"], b"", "there are calls-open-at-idle"),
        ([], b" -- nothing\n", "no query"),
        ([], "SELECT 1".encode("utf-16"), "not UTF-8"),
        ([], b" " * (command.LONGEST_QUERY + 1), "over 1 MiB"),
        (["SELECT 1", "--schema"], b"", "only one of"),
        (["SELECT 1", "--dir", "nowhere"], b"", "no such folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_one_line(args, stdin, cause, traces, cli):
    result = cli("sql", *args, input=stdin)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_a_misspelt_flag_is_not_taken_for_a_query(traces, cli):
    result = cli("sql", "--shema")
    assert (result.exit_code, "No such option" in result.stderr) == (2, True)


def test_json_can_hold_every_type(traces, sql):
    query = """SET TimeZone = 'UTC';
        SELECT 1 AS a, 2 AS a, 'nan'::DOUBLE AS nan, 1.50 AS decimal, MAP {'k': [1]} AS map,
        '{"x": null}'::JSON AS json, TIMESTAMPTZ '2027-01-05 10:00:00+02' AS zoned, '王' AS text"""
    assert sql(query) == [
        {"a": 1, "a_1": 2, "nan": None, "decimal": 1.5, "map": {"k": [1]}, "json": {"x": None}}
        | {"zoned": "2027-01-05 08:00:00+00", "text": "王"}
    ]
    assert sql("FROM events WHERE false") == []
    assert [row["n"] for row in sql("SELECT range AS n FROM range(5000) ORDER BY n DESC")] == [
        *range(4999, -1, -1)
    ]


def test_statements_that_are_not_queries(traces, cli, sql):
    assert len(sql("SHOW TABLES")) == 7
    assert "explain_key" not in cli("sql", "EXPLAIN FROM events").stdout
    assert cli("sql", "COPY (SELECT 7 AS n) TO 'out.csv'").exit_code == 0
    assert Path("out.csv").read_text() == "n\n7\n"


def test_a_long_table_says_that_it_is_cut(traces, cli, monkeypatch):
    monkeypatch.setattr(command, "TABLE_ROWS", 3)
    result = cli("sql", "FROM range(4)")
    assert result.stdout.split() == ["range", "0", "1", "2"]
    assert "first 3 rows" in result.stderr


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@A1", " =1", "\t=1", "\r=1", 'a;"=1', "a\n=1"]
)
def test_csv_cells_cannot_become_formulas(text, cli):
    dated(Log(STANDARD), "traces/a.jsonl", note=text)
    output = cli(
        "sql", "SELECT tags['note'] AS \"=name\", -5 AS n FROM sessions", "--format", "csv"
    )
    heading, row = csv.reader(output.stdout.splitlines())
    assert (heading, row[1]) == (["'=name", "n"], "-5")
    assert text.strip()[-1] in row[0]
    for cell in row[0].split(";"):
        assert cell.strip(' "')[0] not in "=+-@\t\r"


def test_trace_text_cannot_steer_the_terminal(cli):
    dated(Log(STANDARD), "traces/a.jsonl", note="\x1b[2J")
    assert cli("sql", "SELECT tags['note'] AS t FROM sessions").stdout == "t\n\\x1b[2J\n"


@pytest.mark.parametrize(
    "odd", ["o'brien\"; DROP VIEW events; --", "a[1]*?{b}", "date=王", "$1 %s\\"]
)
def test_quotes_in_names_and_tags_cannot_break_a_query(odd, sql, cli):
    path = dated(Log(STANDARD), f"{odd}/{odd}.jsonl", **{odd: odd})
    expected = [{"path": str(path), "tags": {odd: odd}}]
    other = imported(Log(STANDARD).write(), odd)
    assert len(sql("FROM events", "--dir", odd)) == 4
    other.unlink()  # so the part is rewritten, by name
    assert sql("SELECT path, tags FROM sessions", "--dir", odd) == expected
    assert (
        odd
        in json.loads(cli("compare", "--dir", odd, "--by", odd, "--format", "json").stdout)["tasks"]
    )
    assert cli("export", "parquet", "--dir", odd, "--out", f"out {odd}").exit_code == 0


def test_a_file_name_that_is_not_utf8(sql):
    try:
        Log(STANDARD).write(os.fsdecode(b"traces/caf\xe9.jsonl"))
    except OSError:
        pytest.skip("this file system has no such names")
    assert sql("SELECT path FROM sessions") == [{"path": "traces/caf\\xe9.jsonl"}]
