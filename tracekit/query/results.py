"""A query's answer. DuckDB spells each value, so every type that it has can be shown."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import duckdb

from tracekit.text import plain

_BATCH = 2048
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")
_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_NUMBERS = {*_INTEGERS, *(f"u{name}" for name in _INTEGERS), "float", "double", "decimal"}


class Answer:
    """Of the last statement in `sql`. One such as SET has no columns."""

    def __init__(self, db: duckdb.DuckDBPyConnection, sql: str) -> None:
        self._db, self._relation = db, db.sql(_unterminated(sql))
        empty = self._relation is None
        self.columns: list[str] = [] if empty else self._relation.columns
        self._types = [] if empty else [kind.id for kind in self._relation.types]

    def texts(self) -> Iterator[tuple[str | None, ...]]:
        """For a person: fractions have 15 digits at most, so that 0.1 + 0.2 reads 0.3."""
        return self._rows(lambda kind: "printf('%.15g', {})" if kind == "double" else "{}::VARCHAR")

    def csv_lines(self) -> Iterator[str]:
        numeric = [kind in _NUMBERS for kind in self._types]
        rows = (
            [cell if number else _inert(cell) for cell, number in zip(row, numeric, strict=True)]
            for row in self._rows(lambda _: "{}::VARCHAR")
        )
        line = io.StringIO()
        writer = csv.writer(line, lineterminator="")
        for row in chain([list(map(_inert, self.columns))], rows):
            writer.writerow(row)
            yield line.getvalue()
            line.seek(0)
            line.truncate()

    def json_lines(self) -> Iterator[str]:
        """An array with one object on each line. NaN and infinity, which JSON lacks, are null."""
        names, decoder = _distinct(self.columns), json.JSONDecoder(parse_constant=lambda _: None)
        line = "["
        for number, row in enumerate(self._rows(lambda _: "to_json({})")):
            yield line + ("," if number else "")
            values = (cell and decoder.decode(cell) for cell in row)
            line = "  " + json.dumps(dict(zip(names, values, strict=True)), ensure_ascii=False)
        yield "[]" if line == "[" else line + "\n]"

    def _rows(self, spelling: Callable[[str], str]) -> Iterator[tuple[str | None, ...]]:
        """Starts the query now, so that its error comes before any output."""
        if not self.columns:
            return iter(())
        spelled = (spelling(kind).format(f"#{at}") for at, kind in enumerate(self._types, 1))
        relation = self._relation.project(", ".join(spelled))
        if self._relation.type == "MATERIALIZED_RELATION":  # it has run, as EXPLAIN does at once
            return iter(relation.fetchall())
        # Only a connection can be read a batch at a time.
        fetch = partial(self._db.execute(relation.sql_query()).fetchmany, _BATCH)
        return chain(fetch(), chain.from_iterable(iter(fetch, [])))


def _unterminated(sql: str) -> str:
    """DuckDB cannot nest a query that ends with a semicolon and a comment."""
    text = sql.encode()
    for at, _ in reversed(duckdb.tokenize(sql)):
        if text[at : at + 1] == b";":
            text = text[:at]
        elif text[at : at + 2] not in (b"--", b"/*"):
            break
    return text.decode()


def _inert(text: str | None) -> str | None:
    """Text that neither a spreadsheet nor a terminal will act on."""
    return text and _FORMULA.sub(r"\1'", plain(text))


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name. An object has room for only one of them."""
    taken: list[str] = []
    for name in names:
        spelled, copy = name, 0
        while spelled in taken or (copy and spelled in names):
            copy += 1
            spelled = f"{name}_{copy}"
        taken.append(spelled)
    return taken
