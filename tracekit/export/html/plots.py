"""Plots of many calls, from the index. Each gives its figures as text, and says what it covers."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection

from tracekit.export.html.markup import Html, card, el, fraction, swatch, table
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
    FROM private_page_calls WHERE started_at IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_EXTENT = "SELECT min(started_at), max(started_at), sum(errors + warnings) FROM private_page_calls"
_LATENCY = """
    WITH timed AS (
        SELECT path, interactions.model, tags, first_audio_ms AS ms
        FROM interactions JOIN private_page_calls USING (path) WHERE ms IS NOT NULL
    ), labelled AS (
        SELECT NULL AS tag, coalesce(model, 'unknown') AS value, path, ms FROM timed
        UNION ALL SELECT unnest(map_keys(tags)), unnest(map_values(tags)), path, ms FROM timed
    ), covered AS (
        SELECT *, count(DISTINCT path) OVER (PARTITION BY tag) AS calls FROM labelled
    )
    SELECT tag, calls, value, count(*), quantile_cont(ms, 0.5), quantile_cont(ms, 0.95)
    FROM covered GROUP BY tag, calls, value
    QUALIFY tag IS NULL OR count(*) OVER (PARTITION BY tag) BETWEEN 2 AND ?
    ORDER BY tag NULLS FIRST, value
"""


def covering(some: int, calls: int, have: str) -> str:
    """Which of all the `calls` a figure comes from. `have` is what those have in common."""
    if some == calls:
        return f"from all {calls:,} calls" if calls > 1 else "from the one call"
    return f"from the {some:,} of {counted(calls, 'call')} that {have}"


def findings_over_time(db: DuckDBPyConnection, total: int) -> Html:
    [(first, last, findings)] = db.execute(_EXTENT).fetchall()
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
            el("title", f"{minute(moment)}: {said} in {counted(calls, 'call')}"),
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
    label = f"Errors and warnings for each {name}, from {minute(start)} to {minute(axis_end)}"
    drawn = sum(errors + warnings for _, errors, warnings, _ in rows)
    covers = covering(sum(calls for *_, calls in rows), total, "have a date")
    figures = ([minute(moment), *(f"{n:,}" for n in counts)] for moment, *counts in rows)
    return card(
        ".over-time",
        "Findings over time",
        el(
            "figure",
            el("p.axis", el("span", f"up to {most:,} per {name}")),
            el("svg", (column(*row) for row in rows), role="img", aria_label=label),
            el("p.axis", el("span", minute(start)), el("span", f"{minute(axis_end)} UTC")),
        ),
        el("p.note", f"{drawn:,} of {findings:,} errors and warnings, {covers}."),
        el(
            "details",
            el("summary", "The figures"),
            table("Findings over time", ("from (UTC)", "errors", "warnings", "calls"), figures),
        ),
        aside=el("p.swatches", swatch("errors"), "Errors", swatch("warnings"), "Warnings"),
    )


def latency(db: DuckDBPyConnection, total: int) -> Html:
    by_tag: dict[tuple[str | None, int], list[tuple[str, int, float, float]]] = {}
    for tag, calls, *row in db.execute(_LATENCY, [_MOST_VALUES]).fetchall():
        by_tag.setdefault((tag, calls), []).append(tuple(row))
    if not by_tag:
        return card("", "Time to first audio", el("p.note", "No request was timed."))
    charts: list[Html] = []
    for (tag, calls), rows in by_tag.items():
        covers = covering(calls, total, "have a timed reply" + " and this tag" * (tag is not None))
        note = f"The dark bar is the median and the light one p95, {covers}."
        parts = el("ul", _ranges(rows)), el("p.note", note)
        charts.append(el("div.ranges", parts, hidden=bool(charts)))
    names = (el("option", f"By {'model' if tag is None else tag}") for tag, _ in by_tag)
    menu = el("select.split", names, aria_label="Group by", autocomplete="off")
    return card(".by-tag", "Time to first audio", charts, aside=menu)


def trend(shares: Sequence[float | None]) -> Html:
    """A cause's share of the calls, in equal steps of time."""
    known = [(at, share) for at, share in enumerate(shares) if share is not None]
    first, last, most = known[0][1], known[-1][1], max(share for _, share in known) or 1
    bars = (
        el("rect", x=9 * at, y=f"{22 - height:.1f}", width=7, height=f"{height:.1f}")
        for at, share in known
        for height in [max(1, 22 * share / most)]
    )
    said = ", ".join("no calls" if share is None else f"{share:.0%}" for share in shares)
    return el(
        "figure.trend",
        el("svg", bars, width=9 * len(shares), height=22, role="img", aria_label=f"Trend: {said}"),
        el("figcaption", f"Share over time: {first:.0%} → {last:.0%}, peak {most:.0%}"),
    )


def minute(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")


def _ranges(rows: list[tuple[str, int, float, float]]) -> Iterator[Html]:
    longest = max(slow for *_, slow in rows)
    for value, count, median, slow in rows:
        bars = (
            el("rect.slow", width=fraction(slow, longest), height=8, rx=3),
            el("rect.wait", width=fraction(median, longest), height=8, rx=3),
        )
        figures = f"median {duration(median)}, p95 {duration(slow)}, {counted(count, 'request')}"
        yield el(
            "li", el("b", value), el("span.aside", figures), el("svg", bars, aria_hidden="true")
        )
