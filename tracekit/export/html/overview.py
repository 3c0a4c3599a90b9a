"""Many calls: their faults by cause, plots, and the worst calls to open."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from tracekit.compare.triage import Group, triage
from tracekit.compare.wording import percent
from tracekit.export.html import plots
from tracekit.export.html.markup import Child, Html, badge, card, el, headline, scrolling, table
from tracekit.report import code
from tracekit.report.sections import trace_name
from tracekit.text import counted, dollars, duration

_MOST_GROUPS = 25
_HELP = "SELECT help FROM findings WHERE path = ? AND seq = ? AND rule = ?"
_WORST = """
    SELECT path, trace_id, started_at, model, duration_ms, errors, warnings, slowest_ms
    FROM sessions LEFT JOIN (
        SELECT path, max(first_audio_ms) AS slowest_ms FROM interactions GROUP BY path
    ) USING (path)
    ORDER BY errors DESC, warnings DESC, slowest_ms DESC NULLS LAST, path LIMIT 8
"""
_FIGURES = """
    SELECT * FROM (SELECT min(started_at), max(started_at), sum(cost_usd) FROM sessions),
        (SELECT quantile_cont(first_audio_ms, 0.5), quantile_cont(first_audio_ms, 0.95)
        FROM interactions)
"""


class _Call(NamedTuple):
    path: str
    trace_id: str
    started_at: datetime | None
    model: str | None
    duration_ms: float | None
    errors: int
    warnings: int
    slowest_ms: float | None


class Overview:
    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db, self._triage = db, triage(db)
        self._worst = [_Call(*row) for row in db.execute(_WORST).fetchall()]
        self.title = counted(self._triage.calls, "call")

    def examples(self) -> list[str]:
        """The paths of the calls that the page should hold."""
        examples = (group.example for group in self._triage.groups[:_MOST_GROUPS])
        return [one.path for one in examples if one.kept] + [one.path for one in self._worst]

    def html(self, links: Mapping[str, str]) -> Html:
        db, found = self._db, self._triage
        [(first, last, usd, median_ms, slow_ms)] = db.execute(_FIGURES).fetchall()
        sampled = f"{found.sampled_out:,} healthy calls were sampled out: only shares count them"
        figures = {
            "Calls": f"{found.calls:,}",
            "With a fault": percent(found.affected / found.calls),
            "First audio, median": median_ms and duration(median_ms),
            "First audio, p95": slow_ms and duration(slow_ms),
            "Estimated cost": usd and dollars(usd),
        }
        return el(
            "article.view",
            el(
                "p.facts",
                el("b", self.title),
                el("span", f"{_minute(first)} to {_minute(last)} UTC") if first else None,
                el("span", sampled) if found.sampled_out else None,
            ),
            self._verdict(),
            el(
                "dl.figures",
                (el("div", el("dt", k), el("dd", v or "–")) for k, v in figures.items()),
            ),
            self._groups(links),
            el("div.columns", plots.findings_over_time(db), plots.latency(db)),
            self._worst_calls(links),
        )

    def _verdict(self) -> Html:
        found = self._triage
        if not found.groups:
            return headline("ok", "Healthy", f"No errors or warnings were found in {self.title}.")
        worst = min(group.severity for group in found.groups)  # error sorts before warning
        causes = counted(len(found.groups), "cause")
        sentence = f"{found.affected:,} of {self.title} had a fault, from {causes}."
        return headline(worst, f"{worst.title()}s", sentence)

    def _groups(self, links: Mapping[str, str]) -> Child:
        groups = self._triage.groups
        shown = f"the {_MOST_GROUPS} most common" if groups[_MOST_GROUPS:] else "most common first"
        entries = el(
            "ul", (_group(group, self._fix(group), links) for group in groups[:_MOST_GROUPS])
        )
        return (
            card(".causes", "Causes", scrolling("Causes", entries), aside=el("p.aside", shown))
            if groups
            else None
        )

    def _fix(self, group: Group) -> str | None:
        found = self._db.execute(_HELP, [group.example.path, group.example.seq, group.rule])
        return next((text for (text,) in found.fetchall()), None)

    def _worst_calls(self, links: Mapping[str, str]) -> Html:
        def row(call: _Call) -> list[Child]:
            name = trace_name(call.path, call.trace_id)
            return [
                el("a", name, href=links[call.path]) if call.path in links else name,
                _minute(call.started_at) if call.started_at else "–",
                call.model or "–",
                *(
                    "–" if ms is None else duration(ms)
                    for ms in (call.duration_ms, call.slowest_ms)
                ),
                *(f"{count:,}" for count in (call.errors, call.warnings)),
            ]

        names = ("call", "started (UTC)", "model", "length", "slowest reply", "errors", "warnings")
        return card("", "Worst calls", table("Worst calls", names, map(row, self._worst)))


def _group(group: Group, fix: str | None, links: Mapping[str, str]) -> Html:
    example = group.example
    link = links.get(example.path)
    seen = group.first_seen and group.last_seen
    about = el(
        "div",
        el(
            "p.labels",
            badge(group.severity, group.severity.title()),
            el("code.rule", group.rule),
            (el("b", fact) for fact in (group.tool, group.close_reason) if fact),
            el("span.place", code.label(group.place)) if group.place else None,
        ),
        el("p.message", example.message),
        el("p.aside", "To fix: ", fix) if fix else None,
        el(
            "p.facts",
            el("a", "Open the shortest example", href=f"{link}&step={example.seq}")
            if link
            else None,
            el("span", f"Seen {_minute(group.first_seen or seen)} to {_minute(seen)}")
            if seen
            else None,
        ),
    )
    share = el("p", el("b", percent(group.rate.rate)), " ", counted(group.rate.count, "call"))
    rate = el(f"div.rate.{group.severity}", share, plots.trend(group.trend) if seen else None)
    return el("li.linked", about, rate, data_rule=group.rule, data_calls=group.rate.count)


def _minute(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")
