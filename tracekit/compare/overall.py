"""Whether a release is worse as a whole: in how its calls end, and in their latency and cost."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import duckdb

from tracekit.compare import calls, releases, statistics
from tracekit.compare.releases import Change, Releases
from tracekit.compare.statistics import Rate
from tracekit.index.database import literal

_LEVEL = 0.0005  # for each measure, which leaves most of the false alarms to the groups
_QUANTILES = (0.5, 0.95)
_NOTICEABLE_MS = 50


class Shift(NamedTuple):
    """Of a latency or a cost, with one value for each call."""

    verdict: Literal["worse", "same", "better"]
    unit: Literal["ms", "usd"]
    before: tuple[float, float]  # p50 and p95
    after: tuple[float, float]

    @property
    def is_regression(self) -> bool:
        return self.verdict == "worse"


class Overall(NamedTuple):
    name: str
    title: str
    change: Change | Shift


def overall(db: duckdb.DuckDBPyConnection, compared: Releases, has_outcomes: bool) -> list[Overall]:
    """Without `has_outcomes`, some calls have only their counts of findings and their cost."""
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE private_compared AS
        SELECT {calls.value_of(compared.by)} = {literal(compared.after)} AS is_after,
            {calls.ENDED_BADLY} AS bad_outcomes, errors > 0 AS errors,
            reply_ms AS first_audio_ms, answer_ms AS first_substantive_ms, cost_usd
        FROM private_distinct
        WHERE {calls.value_of(compared.by)} IN ({", ".join(map(literal, compared[1:3]))})
    """)
    return list(_tests(db, has_outcomes))


def _tests(db: duckdb.DuckDBPyConnection, has_outcomes: bool) -> Iterator[Overall]:
    rates = {"bad_outcomes": "calls that ended badly", "errors": "calls with an error"}
    shifts = {
        "first_audio_ms": "first audio",
        "first_substantive_ms": "first substantive answer",
        "cost_usd": "cost of a call",
    }
    for name, title in (rates | shifts).items():
        if not has_outcomes and name not in ("errors", "cost_usd"):
            continue
        if name in rates:
            yield Overall(name, title, releases.change(*_rates(db, name), _LEVEL))
        elif shift := _shift(db, name):
            yield Overall(name, title, shift)


def _rates(db: duckdb.DuckDBPyConnection, condition: str) -> tuple[Rate, Rate]:
    query = f"""
        SELECT count(*) FILTER ({condition}), count({condition}) FROM private_compared
        GROUP BY is_after ORDER BY is_after
    """
    before, after = (statistics.share(*row) for row in db.execute(query).fetchall())
    return before, after


def _shift(db: duckdb.DuckDBPyConnection, column: str) -> Shift | None:
    """Mood's test, at the median and in the tail: is one release's share of the values beyond that
    point of the two together larger than luck allows? It assumes nothing about their shape."""
    query = f"""
        SELECT quantile_cont({column}, {list(_QUANTILES)}),
            quantile_disc({column}, {list(_QUANTILES)})
        FROM private_compared WHERE {column} IS NOT NULL GROUP BY ROLLUP (is_after)
        ORDER BY is_after NULLS LAST
    """
    if len(rows := db.execute(query).fetchall()) < 3:
        return None
    (before, _), (after, _), (_, points) = rows
    unit: Literal["ms", "usd"] = "ms" if column.endswith("_ms") else "usd"
    least = _NOTICEABLE_MS if unit == "ms" else 0
    moved = set()
    for old, new, point in zip(before, after, points, strict=True):
        if (
            max(old, new) < max(min(old, new) * releases.NOTICEABLE, min(old, new) + least)
            or old == new
        ):
            continue
        # Many values may equal the point, so they are tried on each side of it.
        for beyond in (">", ">="):
            low, high = _rates(db, f"{column} {beyond} {point!r}::DOUBLE")[
                :: 1 if new > old else -1
            ]
            if statistics.chance_of_rise(low, high) <= _LEVEL / (2 * len(_QUANTILES)):
                moved.add(new > old)
    verdict: Literal["worse", "same", "better"]
    verdict = "worse" if True in moved else "better" if moved else "same"
    return Shift(verdict, unit, tuple(before), tuple(after))
