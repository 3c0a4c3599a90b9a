"""Whether a fault is more common in the latest release than in the one before."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import duckdb

from tracekit.compare import statistics
from tracekit.compare.statistics import Rate
from tracekit.errors import TracekitError
from tracekit.index.database import literal

# The chance that luck alone makes any group at all look new or worse. It is shared among the
# groups, since with enough of them one always looks worse.
FALSE_ALARMS = 0.01
# Where one side has no case at all, the exact test errs about this many times less often than its
# level says. Allowing for that finds a new fault in fewer calls.
_FROM_NONE = 5

_NUMBER = re.compile(r"([0-9]{1,18})")


class Releases(NamedTuple):
    by: str
    before: str
    after: str
    calls: dict[str, int]  # for every value


class Change(NamedTuple):
    verdict: Literal["new", "worse", "same", "better", "gone"]
    before: Rate
    after: Rate

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("new", "worse")


def latest_two(db: duckdb.DuckDBPyConnection, by: str) -> tuple[Releases, str]:
    """Among `private_calls`. Also the SQL for a call's value."""
    tags = db.execute("SELECT DISTINCT unnest(map_keys(tags)) FROM private_calls").fetchall()
    by = grouping(by, {tag for (tag,) in tags})
    value = "model" if by == "model" else f"tags[{literal(by)}]"
    query = f"""
        SELECT {value}, count(*), min(started_at) FROM private_calls
        WHERE {value} IS NOT NULL GROUP BY ALL
    """
    rows = db.execute(query).fetchall()
    names = _in_order({name: began for name, _, began in rows})
    if len(names) < 2:
        found = f"these calls have only {names[0]}" if names else "these calls have none"
        raise TracekitError(f"--by needs two values of {by} to compare, and {found}")
    return Releases(by, names[-2], names[-1], {name: calls for name, calls, _ in rows}), value


def grouping(by: str, tags: set[str]) -> str:
    """`by` as it is spelled among the tags, or "model"."""
    names = ["model", *sorted(tags - {"model"})]
    for name in (by, *names):
        if name in names and name.casefold() == by.casefold():
            return name
    raise TracekitError(f"no trace has the tag {by!r}; compare by {', '.join(names[:20])}")


def changes(releases: Releases, groups: Sequence[Mapping[str | None, int]]) -> list[Change | None]:
    """From each group's calls by release. None for one that is in neither of the two."""
    rates = [
        [statistics.share(group.get(name, 0), releases.calls[name]) for name in releases[1:3]]
        for group in groups
    ]
    # A group too small to be significant in any case does not take a share of the false alarms.
    tested = sum(_best_case(before, after) <= FALSE_ALARMS * _FROM_NONE for before, after in rates)
    return [
        _change(before, after, FALSE_ALARMS / max(1, tested))
        if before.count + after.count
        else None
        for before, after in rates
    ]


def _best_case(before: Rate, after: Rate) -> float:
    cases = before.count + after.count
    late = min(cases, after.n)
    return statistics.chance_of_rise(Rate(before.n, cases - late), Rate(after.n, late))


def _change(before: Rate, after: Rate, level: float) -> Change:
    if not (before.count and after.count):
        level *= _FROM_NONE
    if statistics.chance_of_rise(before, after) <= level:
        return Change("worse" if before.count else "new", before, after)
    if statistics.chance_of_rise(after, before) <= level:
        return Change("better" if after.count else "gone", before, after)
    return Change("same", before, after)


def _in_order(first_calls: Mapping[str, datetime | None]) -> list[str]:
    """Versions by their numbers, so that a canary or a rollback does not turn them round.
    Anything else, such as commit ids, by its first call."""

    def numbered(name: str) -> list[object]:
        return [int(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(name))]

    names = sorted(first_calls, key=numbered)
    if all(re.fullmatch(r"v?[0-9]+(\.[0-9]+)+|[A-Za-z_-]*[0-9]{1,6}", name) for name in names) and (
        len({_NUMBER.split(name)[0] for name in names}) == 1
    ):
        return names
    return sorted(names, key=lambda name: first_calls[name] or datetime.min)
