"""Summaries of a sample, with 95% intervals that assume nothing about its shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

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


def spread(values: Sequence[float]) -> Spread:
    ordered, n = sorted(values), len(values)
    if not n:
        return Spread(0)
    # How many values fall below the true median is binomial, which bounds its rank.
    outside = max(0, math.floor((n - _Z * math.sqrt(n)) / 2) - 1)
    interval = (ordered[outside], ordered[-1 - outside]) if n >= ENOUGH else None
    mean = math.fsum(ordered) / n
    return Spread(n, _percentile(ordered, 0.5), _percentile(ordered, 0.95), mean, interval)


def rate(outcomes: Sequence[float]) -> Rate:
    """Of ones among zeros."""
    return share(int(sum(outcomes)), len(outcomes))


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
    return math.fsum(
        math.exp(_log_choose(after.n, late) + _log_choose(before.n, cases - late) - every_way)
        for late in range(after.count, min(cases, after.n) + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _percentile(ordered: list[float], fraction: float) -> float:
    """As DuckDB's quantile_cont has it, so that SQL gives the same figure."""
    at = fraction * (len(ordered) - 1)
    below, above = ordered[math.floor(at)], ordered[math.ceil(at)]
    return below + (above - below) * (at % 1)
