"""What the calls of a group share, and healthy calls do not.

A trait is a tag, the model, the SDK, a field of the setup or its absence, a tool that was called,
or the age of the connection. Among thousands of traits one always stands out by luck, so one is
named only if it passes a level that is shared among all that could have been.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import duckdb

from tracekit.compare import calls, statistics
from tracekit.compare.statistics import Rate
from tracekit.index.database import one_of
from tracekit.index.particulars import CALLED, SETUP

FALSE_ALARMS = 0.005  # the chance that luck alone gives any group a trait
_LEAST_GAP = 0.3  # between a trait's share of the group and of the healthy calls
# Longer calls have more time to go wrong, so an age has to part the two more sharply.
_LEAST_GAP_IN_AGE = 0.6
_MINUTES = (2, 5, 8, 9, 10, 14, 15, 30, 60)
_SHOWN = 3

_TRAITS = """unnest(list_concat(
    list_concat(traits, ['model ' || model, 'SDK ' || sdk]),
    ['tag ' || tag.key || '=' || tag.value FOR tag IN map_entries(tags)]
))"""
_IS_PRESENCE = f"(starts_with(trait, '{SETUP}') AND NOT contains(trait, '='))"  # can be lacked
_KNOWN = "traits IS NOT NULL"  # not for a call that an earlier release sampled out
_OLDER = ", ".join(f"count(*) FILTER (connection_ms >= {one * 60_000})" for one in _MINUTES)


class Trait(NamedTuple):
    text: str
    group: Rate
    healthy: Rate

    @property
    def gap(self) -> float:
        return (self.group.rate or 0) - (self.healthy.rate or 0)


def shared(
    db: duckdb.DuckDBPyConnection, tools: Mapping[int, str | None]
) -> dict[int, list[Trait]]:
    """For some causes in `private_sightings`, each with its own tool, which is no news."""
    healthy = f"FROM private_distinct WHERE {calls.HEALTHY} AND {_KNOWN}"
    [(n_healthy, *healthy_ages)] = db.execute(f"SELECT count(*), {_OLDER} {healthy}").fetchall()
    if not (n_healthy and tools):
        return {}
    sightings = f"FROM private_sightings WHERE cause IN {(*tools, -1)} AND is_known"
    query = f"SELECT cause, count(*), {_OLDER} {sightings} GROUP BY cause"
    ages = {cause: counts for cause, *counts in db.execute(query).fetchall()}
    in_groups, tried = _in_groups(
        db, sightings, {cause: counts[0] for cause, counts in ages.items()}
    )
    wanted = one_of({text for counts in in_groups.values() for text in counts})
    query = f"""
        SELECT trait, count(*) AS n FROM (SELECT {_TRAITS} AS trait {healthy})
        WHERE trait IN {wanted} OR {_IS_PRESENCE}
        GROUP BY trait
    """
    in_healthy = dict(db.execute(query).fetchall())
    level = FALSE_ALARMS / (tried + len(tools) * (len(in_healthy) + len(_MINUTES)))
    found = {}
    for cause, (n, *group_ages) in ages.items():
        counts = in_groups[cause]
        counts.pop(f"{CALLED}{tools[cause]}", None)
        by_age = (
            Trait(f"connection {minutes} min old or more", *_shares(ours, n, theirs, n_healthy))
            for minutes, ours, theirs in zip(_MINUTES, group_ages, healthy_ages, strict=True)
        )
        age = max(reversed(list(by_age)), key=lambda one: one.gap)
        traits = [
            *_candidates(counts, n, in_healthy, n_healthy),
            *[age] * (age.gap >= _LEAST_GAP_IN_AGE),
        ]
        sure = (
            one
            for one in traits
            if one.gap >= _LEAST_GAP and statistics.chance_of_rise(one.healthy, one.group) <= level
        )
        found[cause] = _most_telling(sorted(sure, key=lambda one: (-one.gap, one.text)))
    return found


def _in_groups(
    db: duckdb.DuckDBPyConnection, sightings: str, sizes: Mapping[int, int]
) -> tuple[defaultdict[int, dict[str, int]], int]:
    """The counts of the traits that could matter, and how many were looked at."""
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE private_traits AS
        SELECT cause, trait, count(*) AS n FROM (
            SELECT cause, {_TRAITS} AS trait
            FROM private_distinct JOIN (SELECT cause, path {sightings}) USING (path)
        ) WHERE trait IS NOT NULL GROUP BY ALL
    """)
    [(tried,)] = db.execute("SELECT count(*) FROM private_traits WHERE n > 1").fetchall()
    found: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for cause, size in sizes.items():
        query = f"""
            SELECT trait, n FROM private_traits WHERE cause = {cause} AND (
                n >= {_LEAST_GAP * size} AND n > 1 OR {_IS_PRESENCE}
            )
        """
        found[cause] = dict(db.execute(query).fetchall())
    return found, tried


def _candidates(
    counts: Mapping[str, int], n: int, in_healthy: Mapping[str, int], n_healthy: int
) -> Iterator[Trait]:
    for text, count in counts.items():
        yield Trait(text, *_shares(count, n, in_healthy.get(text, 0), n_healthy))
    for text, count in in_healthy.items():
        if text.startswith(SETUP) and "=" not in text:
            without = n - counts.get(text, 0), n, n_healthy - count, n_healthy
            yield Trait(f"setup lacks {text.removeprefix(SETUP)}", *_shares(*without))


def _shares(count: int, n: int, healthy: int, n_healthy: int) -> tuple[Rate, Rate]:
    return statistics.share(count, n), statistics.share(healthy, n_healthy)


def _most_telling(traits: list[Trait]) -> list[Trait]:
    """An object in the setup, and a field inside it that the same calls have, are one trait."""

    def repeats(one: Trait, other: Trait) -> bool:
        outer, inner = (other, one) if one.text.startswith("setup lacks") else (one, other)
        return one[1:] == other[1:] and inner.text.startswith((f"{outer.text}.", f"{outer.text}="))

    return [one for one in traits if not any(repeats(one, other) for other in traits)][:_SHOWN]
