"""The calls that a comparison is about, and how to split them."""

import duckdb

from tracekit.errors import TracekitError
from tracekit.index.database import literal

# Conditions on `private_distinct`. A call that an earlier release sampled out has no outcome.
ENDED_BADLY = "coalesce(outcome != 'completed', false)"
HEALTHY = f"errors + warnings = 0 AND NOT {ENDED_BADLY}"


def define_distinct(db: duckdb.DuckDBPyConnection) -> None:
    """The view `private_distinct`. A copy of a trace is no second call."""
    db.execute("""
        CREATE TEMP TABLE IF NOT EXISTS private_copies AS
        SELECT path FROM private_calls() WHERE hash(trace_id) IN (
            SELECT hash(trace_id) FROM private_calls() GROUP BY ALL HAVING count(*) > 1
        ) QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY events DESC, path) > 1;
        CREATE OR REPLACE TEMP VIEW private_distinct AS
        FROM private_calls() ANTI JOIN private_copies USING (path)
    """)


def spelled(db: duckdb.DuckDBPyConnection, by: str) -> str:
    """`by` as it is spelled among the calls' tags, or "model"."""
    tags = db.execute("SELECT DISTINCT unnest(map_keys(tags)) FROM sessions").fetchall()
    names = ["model", *sorted({tag for (tag,) in tags} - {"model"})]
    for name in (by, *names):
        if name in names and name.casefold() == by.casefold():
            return name
    raise TracekitError(f"no trace has the tag {by!r}; compare by {', '.join(names[:20])}")


def value_of(by: str) -> str:
    """The SQL for a call's value."""
    return "model" if by == "model" else f"tags[{literal(by)}]"
