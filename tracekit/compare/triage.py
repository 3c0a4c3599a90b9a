"""Warnings and errors grouped by cause, and ranked by the calls that they affect.

A cause is a rule, a tool, a place in code and a close reason. The place is a file and a function,
since line numbers move from one release to the next. A finding that another one explains is
counted under that one alone.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import duckdb

from tracekit.compare import releases, statistics
from tracekit.compare.releases import Change, Releases
from tracekit.compare.statistics import Rate
from tracekit.index.database import one_of
from tracekit.protocol.places import Place

TREND_STEPS = 12

# A copy of a trace is no second call. A call that `ship` only counted is a call all the same.
_CALLS = """
    CREATE OR REPLACE TEMP TABLE private_calls AS
    SELECT *, least(floor(
        {steps} * epoch(started_at - min(started_at) OVER ())
        / greatest(epoch(max(started_at) OVER () - min(started_at) OVER ()), 1)
    ), CASE WHEN started_at IS NOT NULL THEN {steps} - 1 END)::INTEGER AS step
    FROM (
        SELECT {columns}, true AS kept FROM sessions
        QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY events DESC, path) = 1
        UNION ALL SELECT {columns}, false FROM sampled_out()
    )
""".format(
    steps=TREND_STEPS, columns="trace_id, path, started_at, duration_ms, events, model, tags"
)

# The first finding of each cause in each call, the shortest call that can be opened first.
_SIGHTINGS = """
    SELECT rule, tool, faults.at[1].file AS file, faults.at[1]."function" AS name, close_reason,
        trace_id, path, seq, started_at, duration_ms, kept, severity, message, faults.at[1].line,
        step, {release}
    FROM private_faults() faults JOIN private_calls USING (path, trace_id)
    WHERE {wanted}
    QUALIFY row_number() OVER (
        PARTITION BY trace_id, rule, tool, file, name, close_reason ORDER BY severity, seq
    ) = 1
    ORDER BY NOT kept, duration_ms NULLS LAST, events, path
"""


class Sighting(NamedTuple):
    """A cause in one call."""

    trace_id: str
    path: str  # in a bucket, a URL
    seq: int
    started_at: datetime | None
    duration_ms: float | None
    kept: bool  # False if `ship` only counted the call, so that there is nothing to open
    severity: str
    message: str
    line: int | None
    step: int | None  # of the trend
    release: str | None


@dataclass(frozen=True)
class Group:
    rule: str
    severity: str  # the worst among its findings
    tool: str | None
    place: Place | None  # with the example's line
    close_reason: str | None
    rate: Rate  # the calls affected, among all calls
    first_seen: datetime | None
    last_seen: datetime | None
    trend: list[float | None]  # its share in equal steps of time; None where there was no call
    example: Sighting  # the shortest call; when comparing, one of the later release if it has any
    sightings: list[Sighting]  # the shortest call first
    change: Change | None = None


@dataclass(frozen=True)
class Triage:
    calls: int
    sampled_out: int  # how many of them
    affected: int  # with any of the groups
    groups: list[Group]
    releases: Releases | None = None

    @property
    def regressed(self) -> bool:
        return any(
            group.severity == "error" and group.change and group.change.is_regression
            for group in self.groups
        )


def triage(
    db: duckdb.DuckDBPyConnection, by: str | None = None, rules: tuple[str, ...] = ()
) -> Triage:
    """With `by`, a tag or "model", it compares the two latest values. With `rules`, it gives the
    groups of those alone, whether or not other findings explain them."""
    db.execute(_CALLS)
    compared, release = releases.latest_two(db, by) if by else (None, "NULL")
    steps = db.execute("SELECT step, count(*), count_if(NOT kept) FROM private_calls GROUP BY step")
    totals = {step: (calls, dropped) for step, calls, dropped in steps.fetchall()}
    in_step = {step: calls for step, (calls, _) in totals.items()}
    wanted = f"rule IN {one_of(rules)}" if rules else "NOT is_consequence"
    causes = defaultdict(list)
    for row in db.execute(_SIGHTINGS.format(release=release, wanted=wanted)).fetchall():
        causes[row[:5]].append(Sighting(*row[5:]))
    groups = [_group(cause, seen, in_step, compared) for cause, seen in causes.items()]
    if compared:
        counts = [Counter(one.release for one in group.sightings) for group in groups]
        changes = releases.changes(compared, counts)
        pairs = zip(groups, changes, strict=True)
        groups = [replace(group, change=change) for group, change in pairs if change]
    groups.sort(key=lambda one: (-one.rate.count, one.severity, one.rule, one.tool or ""))
    return Triage(
        calls=sum(in_step.values()),
        sampled_out=sum(dropped for _, dropped in totals.values()),
        affected=len({one.trace_id for group in groups for one in group.sightings}),
        groups=groups,
        releases=compared,
    )


def _group(
    cause: tuple[str, str | None, str | None, str | None, str | None],
    sightings: list[Sighting],
    in_step: dict[int | None, int],
    compared: Releases | None,
) -> Group:
    rule, tool, file, function, close_reason = cause
    later = (one for one in sightings if compared and one.release == compared.after and one.kept)
    example = next(later, sightings[0])
    starts = [one.started_at for one in sightings if one.started_at]
    seen = Counter(one.step for one in sightings)
    return Group(
        rule=rule,
        severity="error" if any(one.severity == "error" for one in sightings) else "warning",
        tool=tool,
        place=Place(file, example.line or 0, function or "") if file else None,
        close_reason=close_reason,
        rate=statistics.share(len(sightings), sum(in_step.values())),
        first_seen=min(starts, default=None),
        last_seen=max(starts, default=None),
        trend=[seen[at] / in_step[at] if at in in_step else None for at in range(TREND_STEPS)],
        example=example,
        sightings=sightings,
    )
