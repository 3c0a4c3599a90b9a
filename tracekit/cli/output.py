"""Results on stdout, messages on stderr."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

import click
import orjson
from rich.cells import cell_len

from tracekit.text import plain


def print_json(value: object) -> None:
    try:
        click.echo(orjson.dumps(value, str, orjson.OPT_INDENT_2))
    except orjson.JSONEncodeError:  # a path that is not UTF-8, which the standard library escapes
        click.echo(json.dumps(value, indent=2, default=_as_plain_value))


def _as_plain_value(value: Any) -> object:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def say(message: str) -> None:
    click.echo(plain(message), err=True)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], indent: str = ""
) -> None:
    """Columns are never cut or wrapped, so ids and paths can be copied. None shows as a dash."""
    cells = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = (cell + " " * (w - cell_len(cell)) for cell, w in zip(row, widths, strict=True))
        click.secho(indent + "  ".join(padded).rstrip(), bold=number == 0 or None)


def _cell(value: object) -> str:
    return "-" if value is None else plain(str(value), 200)
