"""Whether a fault is more common in the latest release than in the one before."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tracekit.compare import statistics
from tracekit.compare.statistics import Rate

# The chance that luck alone makes any group at all look new or worse. It is shared among the
# groups, since with enough of them one always looks worse.
FALSE_ALARMS = 0.01
# Where one side has no case at all, the exact test errs about this many times less often than its
# level says. Allowing for that finds a new fault in fewer calls.
_FROM_NONE = 5
# Among a million calls the slightest difference is no luck. It has to be this many times as much.
NOTICEABLE = 1.1


class Releases(NamedTuple):
    by: str
    before: str
    after: str
    calls: dict[str, int]  # for every value
    passed_over: Sequence[str] = ()  # the values with too little traffic to be chosen


class Change(NamedTuple):
    verdict: Literal["new", "worse", "same", "better", "gone"]
    before: Rate
    after: Rate

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("new", "worse")


def changes(releases: Releases, groups: Sequence[Mapping[str | None, int]]) -> list[Change | None]:
    """From each group's calls by release. None for one that is in neither of the two."""
    rates = [
        [statistics.share(group.get(name, 0), releases.calls[name]) for name in releases[1:3]]
        for group in groups
    ]
    # A group too small to be significant in any case does not take a share of the false alarms.
    tested = sum(_best_case(before, after) <= FALSE_ALARMS * _FROM_NONE for before, after in rates)
    return [
        change(before, after, FALSE_ALARMS / max(1, tested)) if before.count + after.count else None
        for before, after in rates
    ]


def _has_risen(before: Rate, after: Rate, level: float) -> bool:
    old, new = before.rate or 0, after.rate or 0
    is_noticeable = new >= old * NOTICEABLE or 1 - old >= (1 - new) * NOTICEABLE
    return is_noticeable and statistics.chance_of_rise(before, after) <= level


def _best_case(before: Rate, after: Rate) -> float:
    cases = before.count + after.count
    late = min(cases, after.n)
    return statistics.chance_of_rise(Rate(before.n, cases - late), Rate(after.n, late))


def change(before: Rate, after: Rate, level: float) -> Change:
    if not (before.count and after.count):
        level *= _FROM_NONE
    if _has_risen(before, after, level):
        return Change("worse" if before.count else "new", before, after)
    if _has_risen(after, before, level):
        return Change("better" if after.count else "gone", before, after)
    return Change("same", before, after)
