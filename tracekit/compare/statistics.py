"""Summaries of a sample, with 95% intervals that assume nothing about its shape."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import duckdb

ENOUGH = 20  # with fewer, not even one value lies beyond the 95th percentile

_Z = 1.96


@dataclass(frozen=True)
class Spread:
    n: int
    p50: float | None = None
    p95: float | None = None
    mean: float | None = None
    interval: tuple[float, float] | None = None  # of the median


@dataclass(frozen=True)
class Rate:
    n: int
    count: int = 0
    rate: float | None = None
    interval: tuple[float, float] | None = None


Summary: TypeAlias = Spread | Rate


def spreads(db: duckdb.DuckDBPyConnection, values: str) -> dict[str, Spread]:
    """For each `name`, of a query's `value`. Those are too many to leave DuckDB."""
    at = "ordered[1 + {0}({1} * (n - 1))::BIGINT]".format
    p50, p95 = (
        f"{at('floor', q)} + ({at('ceil', q)} - {at('floor', q)}) * ({q} * (n - 1) % 1)"
        for q in (0.5, 0.95)
    )
    # How many values fall below the true median is binomial, which bounds its rank.
    outside = f"greatest(0, floor((n - {_Z} * sqrt(n)) / 2) - 1)::BIGINT"
    query = f"""
        SELECT name, n, {p50}, {p95}, list_avg(ordered),
            ordered[1 + {outside}], ordered[n - {outside}]
        FROM (
            SELECT name, count(*) AS n, list_sort(list(value::DOUBLE)) AS ordered
            FROM ({values}) WHERE value IS NOT NULL GROUP BY name
        )
    """
    return {
        name: Spread(n, median, slow, mean, (low, high) if n >= ENOUGH else None)
        for name, n, median, slow, mean, low, high in db.execute(query).fetchall()
    }


def share(count: int, n: int) -> Rate:
    """With Wilson's interval."""
    if not n:
        return Rate(0)
    middle = (count + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * math.sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    interval = (max(0.0, middle - margin), min(1.0, middle + margin)) if n >= ENOUGH else None
    return Rate(n, count, count / n, interval)


def chance_of_rise(before: Rate, after: Rate) -> float:
    """How often luck alone gives `after` this many of the cases, or more: Fisher's exact test."""
    cases = before.count + after.count
    every_way = _log_choose(before.n + after.n, cases)
    if after.count * before.n <= before.count * after.n:
        return 1.0  # there is no rise
    chance = 0.0
    for late in range(after.count, min(cases, after.n) + 1):
        ways = _log_choose(after.n, late) + _log_choose(before.n, cases - late)
        chance += (term := math.exp(ways - every_way))
        if term <= chance * 1e-12:  # and each after it is smaller
            break
    return chance


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
