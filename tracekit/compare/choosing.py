"""Which two releases to compare, and which of them is the newer."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

import duckdb

from tracekit.compare import calls
from tracekit.compare.releases import Releases
from tracekit.errors import TracekitError
from tracekit.index.database import literal, one_of

# A value is a release, and not some stray calls, if it has this many calls, and either this share
# of the busiest one's or, as a canary does, this share of all that were made while it ran.
_CANARY_CALLS, _OF_THE_BUSIEST, _CANARY_SHARE = 20, 0.2, 0.005
_OF_A_FEW = 0.5  # with fewer calls, it needs this share of the busiest one's
_MOST_CANARIES = 50
# A release starts when this share of its calls has begun, so a trial run does not date it.
_UNDER_WAY = 0.05
_VERSION = re.compile(
    r"(v?)([0-9]{1,18}(?:\.[0-9]{1,18})+)(?:[-.]?((?:a|b|rc|alpha|beta|dev|pre)[0-9.]*))?"
)
_BUILD = re.compile(r"([A-Za-z_-]*)([0-9]{1,6})()")

Starts = Mapping[str, tuple[datetime, datetime]]  # when each was under way, and its middle call
History = Callable[[str, list[str]], Starts]  # the same over more than the calls being compared


class _Traffic(NamedTuple):
    calls: int
    first: datetime | None
    last: datetime | None


def choose(
    db: duckdb.DuckDBPyConnection,
    by: str,
    baseline: str | None = None,
    candidate: str | None = None,
    history: History | None = None,
) -> Releases:
    """Whichever is not given is the latest of the values that have real traffic."""
    calls.define_distinct(db)
    by = calls.spelled(db, by)
    query = f"""
        SELECT {calls.value_of(by)} AS value, count(*), min(started_at), max(started_at)
        FROM private_distinct WHERE value IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, value
    """
    traffic = {name: _Traffic(*rest) for name, *rest in db.execute(query).fetchall()}
    given = [name for name in (baseline, candidate) if name is not None]
    for name in given:
        if name not in traffic:
            known = ", ".join(list(traffic)[:20])
            raise TracekitError(f"none of these calls has {by} {name}; they have {known}")
    if len(traffic) < 2:
        found = f"these calls have only {min(traffic)}" if traffic else "these calls have none"
        raise TracekitError(f"--by needs two values of {by} to compare, and {found}")
    if len(given) == 2 and baseline == candidate:
        raise TracekitError("--baseline and --candidate are the same")
    sizes = {name: one.calls for name, one in traffic.items()}
    if baseline is not None and candidate is not None:
        return Releases(by, baseline, candidate, sizes)
    serious = dict.fromkeys([*given, *_with_real_traffic(db, by, traffic)])
    names = [*serious] if len(serious) > 1 else [*dict.fromkeys([*serious, *traffic])][:2]
    names = by_version(names) or _by_time(names, (history or _here(db))(by, names))
    if candidate is None:
        candidate = [name for name in names if name != baseline][-1]
    if baseline is None:
        at = names.index(candidate)
        baseline = names[at - 1 if at else 1]
    return Releases(by, baseline, candidate, sizes, [one for one in traffic if one not in names])


def starts(db: duckdb.DuckDBPyConnection, by: str, names: list[str]) -> Starts:
    query = f"""
        SELECT {calls.value_of(by)} AS value, quantile_disc(started_at, [{_UNDER_WAY}, 0.5])
        FROM sessions WHERE value IN {one_of(names)} AND started_at IS NOT NULL GROUP BY ALL
    """
    return {name: tuple(times) for name, times in db.execute(query).fetchall()}


def by_version(names: list[str]) -> list[str] | None:
    """Versions go by their numbers, so that a canary or a rollback does not turn them round."""

    def order(match: re.Match[str]) -> tuple[list[int], bool, list[object]]:
        before_final = re.split("([0-9]{1,18})", match[3] or "")
        stage = [int(one) if at % 2 else one for at, one in enumerate(before_final)]
        return list(map(int, match[2].split("."))), not match[3], stage

    for form in (_VERSION, _BUILD):
        matches = [match for name in names if (match := form.fullmatch(name))]
        alike = form is _VERSION or len({match[1] for match in matches}) == 1
        if alike and len(matches) == len(names):
            return [match[0] for match in sorted(matches, key=order)]
    return None


def _by_time(names: list[str], began: Starts) -> list[str]:
    return sorted(names, key=lambda name: (began.get(name, (datetime.min,) * 2), name))


def _here(db: duckdb.DuckDBPyConnection) -> History:
    return lambda by, names: starts(db, by, names)


def _with_real_traffic(
    db: duckdb.DuckDBPyConnection, by: str, traffic: Mapping[str, _Traffic]
) -> list[str]:
    busiest = max(one.calls for one in traffic.values())
    enough = max(_OF_THE_BUSIEST * busiest, min(_CANARY_CALLS, _OF_A_FEW * busiest))
    large = [name for name, one in traffic.items() if one.calls >= enough]
    small = {name: one for name, one in traffic.items() if _CANARY_CALLS <= one.calls < enough}
    small = dict([(name, one) for name, one in small.items() if one.first][:_MOST_CANARIES])
    meanwhile = (
        f"count_if(started_at BETWEEN {literal(one.first)} AND {literal(one.last)})"
        for one in small.values()
    )
    totals = (
        db.execute(f"SELECT {', '.join(meanwhile)} FROM sessions").fetchall()[0] if small else ()
    )
    pairs = zip(small.items(), totals, strict=True)
    return large + [name for (name, one), total in pairs if one.calls >= _CANARY_SHARE * total]
