"""Models, or the values of a tag, side by side.

A task is a trace together with every trace that names it as a parent: its retries and fallbacks.
It counts for the group of its first trace, so a model pays for the help that it needed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import duckdb

from tracekit.analysis.run import chosen_rules
from tracekit.compare import calls, statistics
from tracekit.compare.statistics import Rate, Spread, Summary
from tracekit.errors import TracekitError
from tracekit.index.database import literal, one_of
from tracekit.rules.catalogue import GROUPS, showing
from tracekit.rules.engine.symptoms import Symptom
from tracekit.settings import Settings

NO_VALUE = "(none)"

# From a task's name and its paths in order: right or wrong by measure, leaving out the unknown.
Grader: TypeAlias = Callable[[str, list[str]], Mapping[str, bool]]


class Measure(NamedTuple):
    name: str
    title: str
    unit: Literal["ms", "usd", "rate"]
    higher_is_better: bool = False


_LATENCIES = (
    Measure("first_audio_ms", "first audio", "ms"),
    Measure("first_substantive_ms", "first substantive answer", "ms"),
    Measure("task_complete_ms", "task completion", "ms"),
    Measure("longest_silence_ms", "longest silence", "ms"),
    Measure("barge_in_stop_ms", "barge-in stop", "ms"),
)
MEASURES = (
    *_LATENCIES,
    Measure("cost_per_task_usd", "cost per task", "usd"),
    Measure("bad_outcomes", "ended badly", "rate"),
    Measure("duplicate_side_effects", "duplicate side effects", "rate"),
    Measure("lifecycle_errors", "lifecycle errors", "rate"),
    Measure("reconnect_success", "reconnect success", "rate", True),
)
GRADES = (
    Measure("right_tool", "right tool", "rate", True),
    Measure("right_arguments", "right arguments", "rate", True),
    Measure("right_answer", "right final answer", "rate", True),
)


@dataclass(frozen=True)
class Line:
    measure: Measure
    groups: dict[str, Summary]
    verdict: str  # differs, no clear difference, n too small, one group or not checked
    best: str | None


@dataclass(frozen=True)
class Comparison:
    by: str
    tasks: dict[str, int]
    synthetic: int  # how many of the tasks
    unpriced_tokens: int
    lines: list[Line]


def compare(
    db: duckdb.DuckDBPyConnection,
    by: str,
    settings: Settings,
    suite: tuple[set[str], Grader] | None = None,
) -> Comparison:
    """With `suite`, only the tasks whose `task` tag it names."""
    if not db.execute("SELECT 1 FROM sessions LIMIT 1").fetchall():
        raise TracekitError("there are no traces to compare")
    calls.define_distinct(db)
    by = calls.spelled(db, by)
    _define_members(db, by, suite[0] if suite else None)
    db.execute(f"CREATE OR REPLACE TEMP TABLE private_tasks AS {_tasks(settings)}")
    query = """
        SELECT name, count(*), count(*) FILTER (synthetic), coalesce(sum(unpriced_tokens), 0)
        FROM private_tasks GROUP BY name
    """
    if not (totals := {name: rest for name, *rest in db.execute(query).fetchall()}):
        raise TracekitError("no trace has a `task` tag that names a task of this suite")
    found = dict(_summaries(db, by)) | (_grades(db, suite[1]) if suite else {})
    names = sorted({*totals, *(name for groups in found.values() for name in groups)})
    return Comparison(
        by=by,
        tasks={name: totals[name][0] if name in totals else 0 for name in names},
        synthetic=sum(one[1] for one in totals.values()),
        unpriced_tokens=sum(one[2] for one in totals.values()),
        lines=[
            _line(measure, names, found.get(measure.name, {}))
            for measure in (MEASURES + GRADES if suite else MEASURES)
        ],
    )


def _define_members(db: duckdb.DuckDBPyConnection, by: str, suite: set[str] | None) -> None:
    """The view `private_members`: each call with its task's id, as `root`, and its group's name."""
    query = """
        SELECT trace_id, parent FROM private_distinct
        WHERE parent IN (SELECT trace_id FROM private_distinct) ORDER BY started_at, path
    """
    roots = _roots(dict(db.execute(query).fetchall()))
    own = f"""
        coalesce(nullif({calls.value_of(by)}, ''), {literal(NO_VALUE)}) AS name,
        tags['task'] AS task, coalesce(lower(tags['synthetic']) = 'true', false) AS synthetic
    """
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE private_retries AS
        SELECT split_part(pair, ' ', 1) AS trace_id, first.trace_id AS root, {own}
        FROM {one_of(map(" ".join, roots.items()))} pairs(pair)
        JOIN private_distinct first ON first.trace_id = split_part(pair, ' ', 2);
        CREATE OR REPLACE TEMP VIEW private_members AS
        SELECT calls.* EXCLUDE (name, task, synthetic), coalesce(root, trace_id) AS root,
            coalesce(retry.name, calls.name) AS name,
            coalesce(retry.synthetic, calls.synthetic) AS synthetic,
            CASE WHEN retry.root IS NULL THEN calls.task ELSE retry.task END AS task_name
        FROM (SELECT *, {own} FROM private_distinct) calls
        LEFT JOIN private_retries retry USING (trace_id)
        WHERE {"true" if suite is None else f"task_name IN {one_of(suite)}"}
    """)


def _roots(parents: dict[str, str]) -> dict[str, str]:
    """The first trace of each one's task. Of traces that name each other, the earliest is."""
    children, roots = defaultdict(list), dict[str, str]()
    for child, parent in parents.items():
        children[parent].append(child)
    for root in (*(one for one in children if one not in parents), *parents):
        queue = [root]
        for trace_id in queue:
            if trace_id not in roots:
                roots[trace_id] = root
                queue += children.get(trace_id, ())
    return roots


def _tasks(settings: Settings) -> str:
    """A query with a row for each. What could not be seen is NULL."""
    duplicates = showing(Symptom.DUPLICATE_ACTION)
    checked = duplicates & {rule.name for rule in chosen_rules(settings)}
    lifecycle = one_of(rule.name for rule in GROUPS["Lifecycle"])
    return f"""
        SELECT name, bool_or(synthetic) AS synthetic, sum(unpriced_tokens) AS unpriced_tokens,
            bool_or({calls.ENDED_BADLY}) AS bad_outcomes,
            coalesce(bool_or(in_lifecycle), false) AS lifecycle_errors,
            CASE WHEN bool_or(duplicate) THEN true
                WHEN bool_or(NOT list_has_all(not_checked, {sorted(checked)}::VARCHAR[])) THEN false
            END AS duplicate_side_effects,
            sum(reconnects_tried) AS tried,
            sum(least(reconnects_succeeded, reconnects_tried)) AS succeeded,
            CASE WHEN bool_and(cost_usd IS NOT NULL) FILTER (tokens > 0) THEN sum(cost_usd)
            END AS usd
        FROM private_members LEFT JOIN (
            SELECT path, bool_or(rule IN {lifecycle}) AS in_lifecycle,
                bool_or(rule IN {one_of(duplicates)}) AS duplicate
            FROM private_faults() WHERE severity = 'error' GROUP BY path
        ) USING (path)
        GROUP BY root, name
    """


def _summaries(
    db: duckdb.DuckDBPyConnection, by: str
) -> Iterator[tuple[str, Mapping[str, Summary]]]:
    # A latency belongs to the model that answered, which after a fallback is another.
    group = f"coalesce(interactions.model, {literal(NO_VALUE)})" if by == "model" else "name"
    for name, *_ in _LATENCIES:
        values = (
            f"{group} AS name, {name} AS value FROM interactions JOIN private_members USING (path)"
        )
        yield name, statistics.spreads(db, f"SELECT {values}")
    yield (
        "cost_per_task_usd",
        statistics.spreads(db, "SELECT name, usd AS value FROM private_tasks"),
    )
    counts = {
        one.name: f"count(*) FILTER ({one.name}), count({one.name})"
        for one in MEASURES
        if one.unit == "rate"
    }
    for name, both in (counts | {"reconnect_success": "sum(succeeded), sum(tried)"}).items():
        rows = db.execute(f"SELECT name, {both} FROM private_tasks GROUP BY name").fetchall()
        yield name, {group: statistics.share(count, n) for group, count, n in rows}


def _grades(db: duckdb.DuckDBPyConnection, grade: Grader) -> dict[str, Mapping[str, Summary]]:
    """Of the tasks whose traces were all kept."""
    query = """
        SELECT name, task_name, list(path ORDER BY trace_id != root, started_at, path)
        FROM private_members GROUP BY root, name, task_name HAVING bool_and(kept)
    """
    marks: defaultdict[str, defaultdict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for group, task, paths in db.execute(query).fetchall():
        for measure, right in grade(task, paths).items():
            marks[measure][group].append(right)
    return {
        measure: {name: statistics.share(sum(some), len(some)) for name, some in groups.items()}
        for measure, groups in marks.items()
    }


def _line(measure: Measure, names: list[str], found: Mapping[str, Summary]) -> Line:
    nothing = Rate(0) if measure.unit == "rate" else Spread(0)
    groups = {name: found.get(name, nothing) for name in names}
    intervals = {name: one.interval for name, one in groups.items() if one.interval}
    if not any(one.n for one in groups.values()):
        return Line(measure, groups, "not checked", None)
    if len(groups) == 1 and intervals:
        return Line(measure, groups, "one group", None)
    if len(intervals) < len(groups):
        return Line(measure, groups, "n too small", None)
    for name, (low, high) in intervals.items():
        others = [interval for other, interval in intervals.items() if other != name]
        if all(low > other[1] if measure.higher_is_better else high < other[0] for other in others):
            return Line(measure, groups, "differs", name)
    apart = max(low for low, _ in intervals.values()) > min(high for _, high in intervals.values())
    return Line(measure, groups, "differs" if apart else "no clear difference", None)
