"""The usual questions. Each is a file in `queries/`, with its title on the first line."""

from pathlib import Path
from typing import NamedTuple


class Query(NamedTuple):
    title: str
    sql: str


def named_queries() -> dict[str, Query]:
    found = {}
    for path in sorted(Path(__file__).with_name("queries").glob("*.sql")):
        title, _, sql = path.read_text(encoding="utf-8").partition("\n")
        found[path.stem] = Query(title.removeprefix("-- "), sql.strip())
    return found
