"""Warnings, errors and bad outcomes grouped by cause, and ranked by the calls that they affect.

A cause is a rule, a tool, a place in code and a close reason. The place is a file and a function,
since line numbers move from one release to the next. A finding that another one explains is
counted under that one alone.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import duckdb

from tracekit.compare import calls, releases, statistics, traits
from tracekit.compare.overall import Overall, overall
from tracekit.compare.releases import Change, Releases
from tracekit.compare.statistics import Rate
from tracekit.compare.traits import Trait
from tracekit.index.database import literal, one_of
from tracekit.lifecycle.outcome import Outcome
from tracekit.protocol.places import Place

TREND_STEPS = 12
MOST_SIGHTINGS = 1000  # that are listed for a group
_MOST_EXPLAINED = 50  # groups

# The first finding of each cause in each call.
_SIGHTINGS = """
    CREATE OR REPLACE TEMP TABLE private_sightings AS
    SELECT dense_rank() OVER (ORDER BY rule, tool, file, name, close_reason) AS cause, * FROM (
        SELECT rule, tool, faults.at[1].file AS file, faults.at[1]."function" AS name, close_reason,
            faults.trace_id, path, seq, started_at, duration_ms, kept, severity, message,
            faults.at[1].line AS line, {step} AS step, {release} AS release,
            events, faults.connection_ms, checked_by IS NOT NULL AS is_known
        FROM private_distinct JOIN (FROM private_faults() WHERE {wanted}) faults USING (path)
        QUALIFY row_number() OVER (
            PARTITION BY path, rule, tool, file, name, close_reason ORDER BY severity, seq
        ) = 1
    )
"""
_SHORTEST_FIRST = "NOT kept, duration_ms NULLS LAST, events, path"


class Sighting(NamedTuple):
    """A cause in one call."""

    trace_id: str
    path: str  # in a bucket, a URL
    seq: int
    started_at: datetime | None
    duration_ms: float | None
    kept: bool  # False if only its rows were shipped, so that there is nothing to open
    severity: str
    message: str
    line: int | None
    step: int | None  # of the trend
    release: str | None


@dataclass(frozen=True)
class Group:
    rule: str  # or a bad outcome that no finding explains
    severity: str  # the worst among its findings
    tool: str | None
    place: Place | None  # with the example's line
    close_reason: str | None
    rate: Rate  # the calls affected, among all calls
    first_seen: datetime | None
    last_seen: datetime | None
    trend: list[float | None]  # its share in equal steps of time; None where there was no call
    example: Sighting  # the shortest call; when comparing, one of the later release if it has any
    sightings: list[Sighting]  # the shortest calls, from the shortest
    change: Change | None = None
    shared: list[Trait] = field(default_factory=list)

    @property
    def is_outcome(self) -> bool:
        return self.rule in set(Outcome)


class RuleChange(NamedTuple):
    """Of a rule that has several groups, taken together."""

    rule: str
    severity: str
    groups: int
    change: Change


@dataclass(frozen=True)
class Triage:
    calls: int
    sampled_out: int  # how many of them
    affected: int  # with any of the groups
    groups: list[Group]
    releases: Releases | None = None
    rules: list[RuleChange] = field(default_factory=list)
    overall: list[Overall] = field(default_factory=list)
    outcomes: dict[str, int] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)  # of tracekit, that made the rows

    @property
    def regressed(self) -> bool:
        faults: list[Group | RuleChange] = [*self.groups, *self.rules]
        errors = (one.change for one in faults if one.severity == "error" and one.change)
        changes = (*errors, *(one.change for one in self.overall))
        return any(change.is_regression for change in changes)


def triage(
    db: duckdb.DuckDBPyConnection, compared: Releases | None = None, rules: tuple[str, ...] = ()
) -> Triage:
    """With `rules`, it gives the groups of those alone, whether or not others explain them."""
    calls.define_distinct(db)
    step = _step(db)
    release = calls.value_of(compared.by) if compared else "NULL::VARCHAR"
    wanted = f"rule IN {one_of(rules)}" if rules else "NOT is_consequence"
    db.execute(_SIGHTINGS.format(step=step, release=release, wanted=wanted))
    query = f"SELECT {step}, kept, outcome, checked_by, count(*) FROM private_distinct GROUP BY ALL"
    totals = db.execute(query).fetchall()
    in_step: dict[int | None, int] = defaultdict(int)
    outcomes: dict[str, int] = defaultdict(int)
    for at, _, outcome, _, count in totals:
        in_step[at] += count
        outcomes[outcome] += count
    found = Triage(
        calls=sum(in_step.values()),
        sampled_out=sum(count for _, kept, *_, count in totals if not kept),
        affected=0,
        groups=[],
        releases=compared,
        outcomes={one.value: outcomes[one] for one in Outcome if one in outcomes},
        versions=sorted({version or "unknown" for *_, version, _ in totals}),
    )
    groups = _groups(db, in_step, compared)
    if compared:
        groups, found = _with_changes(db, groups, found, compared, whole=not rules)
    # A regression is explained whatever its size.
    first = sorted(groups, key=lambda at: not ((one := groups[at].change) and one.is_regression))
    shared = traits.shared(db, {at: groups[at].tool for at in islice(first, _MOST_EXPLAINED)})
    query = f"SELECT count(DISTINCT path) FROM private_sightings WHERE cause IN {(*groups, -1, -1)}"
    [(affected,)] = db.execute(query).fetchall()
    explained = [replace(group, shared=shared.get(at, [])) for at, group in groups.items()]
    return replace(found, affected=affected, groups=explained)


def _step(db: duckdb.DuckDBPyConnection) -> str:
    """The SQL for a call's step of the trend."""
    query = "SELECT min(epoch(started_at)), max(epoch(started_at)) FROM sessions"
    first, last = (at or 0 for at in db.execute(query).fetchall()[0])
    step = f"floor({TREND_STEPS} * (epoch(started_at) - {first}) / {max(last - first, 1)})"
    return f"CASE WHEN started_at IS NOT NULL THEN least({step}, {TREND_STEPS - 1})::INTEGER END"


def _groups(
    db: duckdb.DuckDBPyConnection, in_step: dict[int | None, int], compared: Releases | None
) -> dict[int, Group]:
    """By their `cause`, the largest first."""
    is_later = (
        f"coalesce(kept AND release = {literal(compared.after)}, false)" if compared else "false"
    )
    query = f"""
        SELECT cause, row_number() OVER by_length <= {MOST_SIGHTINGS} AS is_listed,
            row_number() OVER (PARTITION BY cause ORDER BY NOT {is_later}, {_SHORTEST_FIRST}) = 1
                AS is_example,
            {", ".join(Sighting._fields)}
        FROM private_sightings WINDOW by_length AS (PARTITION BY cause ORDER BY {_SHORTEST_FIRST})
        QUALIFY is_listed OR is_example ORDER BY {_SHORTEST_FIRST}
    """
    listed, examples = defaultdict[int, list[Sighting]](list), {}
    for cause, is_listed, is_example, *fields in db.execute(query).fetchall():
        listed[cause] += [Sighting(*fields)] * is_listed
        if is_example:
            examples[cause] = Sighting(*fields)
    query = """
        SELECT cause, rule, tool, file, name, close_reason, min(severity), count(*),
            min(started_at), max(started_at), coalesce(histogram(step), MAP {})
        FROM private_sightings GROUP BY ALL ORDER BY count(*) DESC, min(severity), cause
    """
    return {
        cause: Group(
            rule=rule,
            severity=severity,  # error sorts before warning
            tool=tool,
            place=Place(file, examples[cause].line or 0, function or "") if file else None,
            close_reason=reason,
            rate=statistics.share(count, sum(in_step.values())),
            first_seen=first,
            last_seen=last,
            trend=[
                seen.get(at, 0) / in_step[at] if at in in_step else None
                for at in range(TREND_STEPS)
            ],
            example=examples[cause],
            sightings=listed[cause],
        )
        for cause, rule, tool, file, function, reason, severity, count, first, last, seen in (
            db.execute(query).fetchall()
        )
    }


def _with_changes(
    db: duckdb.DuckDBPyConnection,
    groups: dict[int, Group],
    found: Triage,
    compared: Releases,
    whole: bool,
) -> tuple[dict[int, Group], Triage]:
    """Without the groups that neither release has."""
    in_either = f"IN ({', '.join(map(literal, compared[1:3]))})"
    query = f"""
        SELECT coalesce(cause::VARCHAR, rule), release, count(DISTINCT path) FROM private_sightings
        WHERE release {in_either} GROUP BY GROUPING SETS ((cause, release), (rule, release))
    """
    counts: defaultdict[str, dict[str | None, int]] = defaultdict(dict)
    for name, release, count in db.execute(query).fetchall():
        counts[name][release] = count
    groups = {cause: group for cause, group in groups.items() if str(cause) in counts}
    of_rule = defaultdict(list)
    for group in groups.values():
        of_rule[group.rule].append(group)
    names = [*map(str, groups), *(rule for rule, its in of_rule.items() if len(its) > 1)]
    changes = dict(
        zip(names, releases.changes(compared, [counts[one] for one in names]), strict=True)
    )
    # An earlier release sampled calls out whatever their outcome, and did not say what it was.
    bare = f"checked_by IS NULL AND {calls.value_of(compared.by)} {in_either}"
    has_outcomes = not db.execute(f"SELECT 1 FROM sessions WHERE {bare} LIMIT 1").fetchall()

    def change(name: str, group: Group) -> Change:
        tested = changes[name]
        assert tested
        return tested if has_outcomes or not group.is_outcome else tested._replace(verdict="same")

    rules = [
        RuleChange(rule, min(one.severity for one in its), len(its), change(rule, its[0]))
        for rule, its in of_rule.items()
        if rule in changes
    ]
    return (
        {cause: replace(one, change=change(str(cause), one)) for cause, one in groups.items()},
        replace(found, rules=rules, overall=overall(db, compared, has_outcomes) if whole else []),
    )
