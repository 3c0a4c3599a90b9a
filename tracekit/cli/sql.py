import csv
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, BinaryIO

import click
import duckdb

from tracekit.cli import options
from tracekit.cli.index import indexed
from tracekit.cli.output import print_json, print_table, say
from tracekit.errors import TracekitError
from tracekit.index import digest
from tracekit.index.connection import add_comments
from tracekit.index.named import named_queries
from tracekit.index.on_demand import ready_for
from tracekit.index.tables import TABLES
from tracekit.query.results import Answer
from tracekit.query.selection import Selection
from tracekit.text import plain

LONGEST_QUERY = 1 << 20
TABLE_ROWS = 10_000  # a table is measured before it is printed; JSON and CSV stream


def _not_a_flag(context: click.Context, _parameter: object, query: str | None) -> str | None:
    """SQL that opens with a comment looks like an option, so unknown options end up here."""
    if query and re.fullmatch(r"-\S+", query):
        raise click.NoSuchOption(query, ctx=context)
    return query


@click.command("sql", context_settings={"ignore_unknown_options": True})
@click.argument("query", required=False, callback=_not_a_flag)
@click.option("--file", "-f", type=click.File("rb"), help="Read the query from this file.")
@click.option("--schema", is_flag=True, help="Describe the tables and their columns.")
@click.option("--list", "list_named", is_flag=True, help="List the named queries.")
@options.output_format("csv", default="table")
@options.filtered_traces
def command(
    query: str | None,
    file: BinaryIO | None,
    schema: bool,
    list_named: bool,
    output: str,
    traces: Selection,
) -> None:
    """Query all traces with DuckDB. New and changed ones are indexed first.

    QUERY is SQL, or the name of a query from --list. With none, it is read from standard input
    or, on a terminal, the SQL console opens. It can be up to 1 MiB, and runs with your own rights.

    A table shows 10,000 rows, and 200 characters of a cell. CSV and JSON show all. CSV escapes
    control characters and puts ' before what a spreadsheet would take for a formula. JSON is
    exact, and gives a repeated column name a suffix, as in path_1.

    \b
    Examples:
      tracekit sql "SELECT rule, count(*) FROM findings GROUP BY rule"
      tracekit sql slowest-tools --format csv
    """
    if (query is not None) + (file is not None) + schema + list_named > 1:
        raise TracekitError("give only one of QUERY, --file, --schema and --list")
    if schema or list_named:
        _print_schema(output) if schema else _print_named(output)
    elif query is None and file is None and sys.stdin.isatty():
        from tracekit.tui.launch import console

        console(traces)
    else:
        text = _statement(_read(file or sys.stdin.buffer) if query in (None, "-") else str(query))
        with indexed(traces) as (db, _):
            uses_digest = re.search(r"(?i)\bdigest\b", text)
            unmatched = digest.allow_some_other_keys(db) if uses_digest else None
            add_comments(db, only_for=text)
            ready_for(db, text)  # on this thread, where Ctrl-C stops a download
            _interruptibly(db, lambda: _print(Answer(db, text), output))
        if unmatched:
            raise TracekitError(unmatched)


def _interruptibly(db: duckdb.DuckDBPyConnection, job: Callable[[], None]) -> None:
    """DuckDB does not always notice Ctrl-C, so the main thread stays free to tell it."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(job)
        try:
            running.result()
        finally:
            while not running.done():  # it forgets an interrupt that falls between statements
                db.interrupt()
                wait([running], 0.1)


def _read(file: BinaryIO) -> str:
    data = file.read(LONGEST_QUERY + 1)
    if len(data) > LONGEST_QUERY:
        raise TracekitError("the query is over 1 MiB")
    return data.decode("utf-8-sig", errors="surrogateescape")


def _statement(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise TracekitError("the query is not UTF-8 text")
    if not re.sub(r"--.*", "", text).strip():
        raise TracekitError("no query; give one, or see `tracekit sql --list`")
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+", name := text.strip().lower().replace("_", "-")):
        return text
    queries = named_queries()
    if name not in queries:
        raise TracekitError(f"there is no query named {name}; there are {', '.join(queries)}")
    return queries[name].sql


def _print(answer: Answer, output: str) -> None:
    if output == "json" or (output == "csv" and answer.columns):
        lines = answer.json_lines() if output == "json" else answer.csv_lines()
        sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
        sys.stdout.buffer.flush()
    elif answer.columns == ["explain_key", "explain_value"]:
        for _, plan in answer.texts():
            click.echo("\n".join(map(plain, str(plan).splitlines())))
    elif answer.columns:
        rows = answer.texts()
        print_table(list(map(plain, answer.columns)), islice(rows, TABLE_ROWS))
        if next(rows, None):
            say(f"These are the first {TABLE_ROWS:,} rows; --format csv or json gives them all")


def _print_schema(output: str) -> None:
    rows = [(table.name, *column) for table in TABLES for column in table.columns]
    if output != "table":
        _print_rows(("table", "column", "type", "comment"), rows, output)
        return
    for table in TABLES:
        click.echo(f"{click.style(table.name, bold=True)}: {table.comment}")
        print_table(("column", "type", "comment"), table.columns, indent="  ")
        click.echo()


def _print_named(output: str) -> None:
    rows = [(name, *query) for name, query in named_queries().items()]
    if output == "table":
        print_table(("name", "title"), (row[:2] for row in rows))
    else:
        _print_rows(("name", "title", "sql"), rows, output)


def _print_rows(headings: tuple[str, ...], rows: list[Any], output: str) -> None:
    if output == "json":
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
    else:
        csv.writer(sys.stdout, lineterminator="\n").writerows([headings, *rows])
