"""Models, or the values of a tag, side by side.

A task is a trace together with every trace that names it as a parent: its retries and fallbacks.
It counts for the group of its first trace, so a model pays for the help that it needed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import duckdb

from tracekit.analysis.run import chosen_rules
from tracekit.compare import statistics
from tracekit.compare.releases import grouping
from tracekit.compare.statistics import Summary
from tracekit.errors import TracekitError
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
    Measure("duplicate_side_effects", "duplicate side effects", "rate"),
    Measure("lifecycle_errors", "lifecycle errors", "rate"),
    Measure("reconnect_success", "reconnect success", "rate", True),
)
GRADES = (
    Measure("right_tool", "right tool", "rate", True),
    Measure("right_arguments", "right arguments", "rate", True),
    Measure("right_answer", "right final answer", "rate", True),
)


class _Session(NamedTuple):
    trace_id: str
    path: str
    parent: str | None
    model: str | None
    tags: dict[str, str]
    tokens: int | None
    unpriced_tokens: int | None
    cost_usd: float | None
    reconnects_tried: int
    reconnects_succeeded: int
    not_checked: list[str]
    kept: bool  # False for a call that `ship` only counted
    errors: list[str]  # the rules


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
    sampled_out: int  # calls that count in the rates and the cost, but have no latencies
    unpriced_tokens: int
    lines: list[Line]


def compare(
    db: duckdb.DuckDBPyConnection,
    by: str,
    settings: Settings,
    suite: tuple[set[str], Grader] | None = None,
) -> Comparison:
    """With `suite`, only the tasks whose `task` tag it names."""
    tasks = _tasks(db)
    if suite and not (tasks := [one for one in tasks if one[0].tags.get("task") in suite[0]]):
        raise TracekitError("no trace has a `task` tag that names a task of this suite")
    if not tasks:
        raise TracekitError("there are no traces to compare")
    by = grouping(by, {tag for task in tasks for tag in task[0].tags})
    groups = [
        (task[0].model if by == "model" else task[0].tags.get(by)) or NO_VALUE for task in tasks
    ]
    samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    chosen = {rule.name for rule in chosen_rules(settings)}
    for group, task in zip(groups, tasks, strict=True):
        grades: Mapping[str, bool] = {}
        if suite and all(one.kept for one in task):
            grades = suite[1](task[0].tags["task"], [one.path for one in task])
        for name, value in (*_task_values(task, chosen), *grades.items()):
            samples[name, group].append(value)
    group_of = {one.path: group for group, task in zip(groups, tasks, strict=True) for one in task}
    columns = ", ".join(measure.name for measure in _LATENCIES)
    for path, model, *values in db.sql(
        f"SELECT path, model, {columns} FROM interactions"
    ).fetchall():
        for measure, value in zip(_LATENCIES, values, strict=True):
            if path in group_of and value is not None:
                # A latency belongs to the model that answered, which after a fallback is another.
                group = (model or NO_VALUE) if by == "model" else group_of[path]
                samples[measure.name, group].append(value)
    sizes = Counter(groups)
    names = sorted({*groups, *(group for _, group in samples)})
    return Comparison(
        by=by,
        tasks={name: sizes[name] for name in names},
        synthetic=sum(task[0].tags.get("synthetic", "").lower() == "true" for task in tasks),
        sampled_out=sum(not one.kept for task in tasks for one in task),
        unpriced_tokens=sum(one.unpriced_tokens or 0 for task in tasks for one in task),
        lines=[
            _line(measure, {name: samples[measure.name, name] for name in names})
            for measure in (MEASURES + GRADES if suite else MEASURES)
        ],
    )


def _tasks(db: duckdb.DuckDBPyConnection) -> list[list[_Session]]:
    rows = db.sql(
        f"""
        SELECT {", ".join(_Session._fields[:-1])}, coalesce(rules, [])
        FROM (SELECT *, true AS kept FROM sessions UNION ALL SELECT *, false FROM sampled_out())
        LEFT JOIN (
            SELECT path, trace_id, list(rule) AS rules FROM private_faults()
            WHERE severity = 'error' GROUP BY ALL
        ) USING (path, trace_id)
        QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY events DESC, path) = 1
        ORDER BY started_at, path
        """  # a copy of a trace is no second measurement
    ).fetchall()
    sessions = {row[0]: _Session(*row) for row in rows}
    children = defaultdict(list)
    for session in sessions.values():
        children[session.parent].append(session)
    tasks, seen = [], set()
    # Roots first. What is left after them names its own descendant as its parent.
    for first in sorted(sessions.values(), key=lambda one: one.parent in sessions):
        task, queue = [], [first]
        for session in queue:
            if session.trace_id not in seen:
                seen.add(session.trace_id)
                task.append(session)
                queue += children[session.trace_id]
        tasks.append(task)
    return [task for task in tasks if task]


def _task_values(task: list[_Session], chosen: set[str]) -> Iterator[tuple[str, float]]:
    errors = {rule for session in task for rule in session.errors}
    yield "lifecycle_errors", any(rule.name in errors for rule in GROUPS["Lifecycle"])
    duplicates = showing(Symptom.DUPLICATE_ACTION)
    if duplicates & errors or any((duplicates & chosen) - {*one.not_checked} for one in task):
        yield "duplicate_side_effects", bool(duplicates & errors)
    for one in task:
        for attempt in range(one.reconnects_tried):
            yield "reconnect_success", attempt < one.reconnects_succeeded
    costs = [one.cost_usd for one in task if one.tokens]
    if costs and None not in costs:
        yield "cost_per_task_usd", sum(filter(None, costs))


def _line(measure: Measure, samples: dict[str, list[float]]) -> Line:
    summarise = statistics.rate if measure.unit == "rate" else statistics.spread
    groups: dict[str, Summary] = {name: summarise(values) for name, values in samples.items()}
    intervals = {name: one.interval for name, one in groups.items() if one.interval}
    if not any(samples.values()):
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
