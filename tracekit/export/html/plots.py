"""Plots of many calls, from the index. Each also gives its figures as text."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection

from tracekit.export.html.markup import Html, card, el, fraction, table
from tracekit.text import counted, duration

_MOST_COLUMNS = 48
_MOST_VALUES = 12  # a tag with more, such as a room id, is no way to group calls
_PERIODS = {
    "minute": timedelta(minutes=1),
    "10 minutes": timedelta(minutes=10),
    "hour": timedelta(hours=1),
    "6 hours": timedelta(hours=6),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
}
_OVER_TIME = """
    SELECT time_bucket(?, started_at), sum(errors), sum(warnings), count(*)
    FROM sessions WHERE started_at IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_LATENCY = """
    WITH timed AS (
        SELECT interactions.model, tags, first_audio_ms AS ms
        FROM interactions JOIN sessions USING (path) WHERE ms IS NOT NULL
    ), labelled AS (
        SELECT NULL AS tag, coalesce(model, 'unknown') AS value, ms FROM timed
        UNION ALL SELECT unnest(map_keys(tags)), unnest(map_values(tags)), ms FROM timed
    )
    SELECT tag, value, count(*), quantile_cont(ms, 0.5), quantile_cont(ms, 0.95)
    FROM labelled GROUP BY tag, value
    QUALIFY tag IS NULL OR count(*) OVER (PARTITION BY tag) BETWEEN 2 AND ?
    ORDER BY tag NULLS FIRST, value
"""


def findings_over_time(db: DuckDBPyConnection) -> Html:
    [(first, last)] = db.execute("SELECT min(started_at), max(started_at) FROM sessions").fetchall()
    if first is None:
        return card("", "Findings over time", el("p.note", "These traces have no dates."))
    days = (last - first).days // _MOST_COLUMNS + 1
    fitting = (one for one in _PERIODS.items() if (last - first) / one[1] < _MOST_COLUMNS)
    name, period = next(fitting, (f"{days} days", timedelta(days=days)))
    rows = db.execute(_OVER_TIME, [period]).fetchall()
    start, end = rows[0][0], rows[-1][0]
    columns = max(8, round((end - start) / period) + 1)
    most = max(errors + warnings for _, errors, warnings, _ in rows)

    def column(moment: datetime, errors: int, warnings: int, calls: int) -> Html:
        place = {"x": fraction((moment - start) / period + 0.12, columns)}
        place["width"] = fraction(0.76, columns)
        said = f"{counted(errors, 'error')} and {counted(warnings, 'warning')}"
        return el(
            "g",
            el("title", f"{_moment(moment)}: {said} in {counted(calls, 'call')}"),
            el("rect.all", y=0, height="100%", **place),
            (
                el(
                    f"rect.{kind}",
                    y=fraction(most - top, most),
                    height=fraction(size, most),
                    **place,
                )
                for kind, top, size in (
                    ("errors", errors, errors),
                    ("warnings", errors + warnings, warnings),
                )
                if size
            ),
        )

    axis_end = start + period * columns
    label = f"Errors and warnings for each {name}, from {_moment(start)} to {_moment(axis_end)}"
    return card(
        ".over-time",
        "Findings over time",
        el(
            "figure",
            el("p.axis", el("span", f"up to {most:,} per {name}")),
            el("svg", (column(*row) for row in rows), role="img", aria_label=label),
            el("p.axis", el("span", _moment(start)), el("span", f"{_moment(axis_end)} UTC")),
        ),
        aside=el("p.legend", _swatch("errors"), "Errors", _swatch("warnings"), "Warnings"),
    )


def latency(db: DuckDBPyConnection) -> Html:
    by_tag: dict[str | None, list[tuple[str, int, float, float]]] = {}
    for tag, value, count, median, slow in db.execute(_LATENCY, [_MOST_VALUES]).fetchall():
        by_tag.setdefault(tag, []).append((value, count, median, slow))
    if not by_tag:
        return card("", "Time to first audio", el("p.note", "No request was timed."))
    names = ["model" if tag is None else tag for tag in by_tag]
    plots = (
        el(
            "div.ranges",
            table(
                f"By {name}", (name, "requests", "median to p95", "median", "p95"), _ranges(rows)
            ),
            hidden=number > 0,
        )
        for number, (name, rows) in enumerate(zip(names, by_tag.values(), strict=True))
    )
    choice = el("select.split", (el("option", f"By {one}") for one in names), aria_label="Group by")
    return card(".by-tag", "Time to first audio", plots, aside=choice)


def trend(shares: Sequence[float | None]) -> Html:
    most = max(filter(None, shares), default=1)
    heights = (
        (at, max(1, 22 * share / most)) for at, share in enumerate(shares) if share is not None
    )
    bars = (
        el("rect", x=7 * at, y=f"{22 - h:.1f}", width=5, height=f"{h:.1f}") for at, h in heights
    )
    said = ", ".join("no calls" if share is None else f"{share:.0%}" for share in shares)
    return el(
        "svg.trend", bars, width=7 * len(shares), height=22, role="img", aria_label=f"Trend: {said}"
    )


def _ranges(rows: list[tuple[str, int, float, float]]) -> Iterator[list[Html | str]]:
    longest = max(slow for *_, slow in rows)
    for value, count, median, slow in rows:
        bars = (
            el("rect.slow", width=fraction(slow, longest), height=10, rx=3),
            el("rect.wait", width=fraction(median, longest), height=10, rx=3),
        )
        yield [
            value,
            f"{count:,}",
            el("svg", bars, aria_hidden="true"),
            *map(duration, (median, slow)),
        ]


def _swatch(kind: str) -> Html:
    square = el(f"rect.{kind}", x=0.5, y=0.5, width=11, height=11, rx=2)
    return el("svg", square, width=12, height=12, aria_hidden="true")


def _moment(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")
