"""Many calls: their faults by cause, plots, and the worst calls to open."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from tracekit.compare.triage import Group, triage
from tracekit.compare.wording import percent
from tracekit.export.html import plots
from tracekit.export.html.markup import Child, Html, badge, card, el, headline, prose, table
from tracekit.export.html.verdict import Cause
from tracekit.lifecycle.outcome import Outcome
from tracekit.report import code
from tracekit.report.sections import trace_name
from tracekit.text import counted, dollars, duration

_MOST_GROUPS = 25
_HELP = "SELECT help FROM findings WHERE path = ? AND seq = ? AND rule = ?"
# A copy of a trace is no second call.
_CALLS = """
    CREATE OR REPLACE TEMP VIEW private_page_calls AS FROM sessions
    QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY events DESC, path) = 1
"""
_WORST = """
    SELECT path, trace_id, started_at, model, outcome, duration_ms, errors, warnings, slowest_ms
    FROM private_page_calls LEFT JOIN (
        SELECT path, max(first_audio_ms) AS slowest_ms FROM interactions GROUP BY path
    ) USING (path)
    ORDER BY errors DESC, warnings DESC, outcome = 'completed', slowest_ms DESC NULLS LAST, path
    LIMIT 8
"""
_DATES = "SELECT min(started_at), max(started_at), count(started_at) FROM private_page_calls"
_COST = """
    SELECT sum(cost_usd), count(cost_usd), count_if(cost_usd IS NOT NULL AND unpriced_tokens > 0)
    FROM private_page_calls
"""
_FIRST_AUDIO = """
    SELECT quantile_cont(first_audio_ms, 0.5), quantile_cont(first_audio_ms, 0.95),
        count(DISTINCT path)
    FROM interactions JOIN private_page_calls USING (path) WHERE first_audio_ms IS NOT NULL
"""
_OUTCOMES = "SELECT outcome, count(*) AS n FROM private_page_calls GROUP BY 1 ORDER BY n DESC, 1"
_NOTED = """
    SELECT count(DISTINCT path) FROM findings JOIN private_page_calls USING (path)
    WHERE severity = 'info'
"""


class _Call(NamedTuple):
    path: str
    trace_id: str
    started_at: datetime | None
    model: str | None
    outcome: str
    duration_ms: float | None
    errors: int
    warnings: int
    slowest_ms: float | None


class Overview:
    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db, self._triage = db, triage(db)
        db.execute(_CALLS)
        self._groups = self._triage.groups[:_MOST_GROUPS]
        self._worst = [_Call(*row) for row in db.execute(_WORST).fetchall()]
        self._outcomes = {Outcome(name): n for name, n in db.execute(_OUTCOMES).fetchall()}
        self.title = counted(self._triage.calls, "call")

    def examples(self) -> dict[str, list[Cause]]:
        """The paths of the calls that the page should hold, with the causes that each shows."""
        found: dict[str, list[Cause]] = {}
        for group in (one for one in self._groups if one.example.kept):
            found.setdefault(group.example.path, []).append(_cause(group))
        return found | {one.path: [] for one in self._worst if one.path not in found}

    def html(self, links: Mapping[str, str]) -> Html:
        db, found = self._db, self._triage
        [(first, last, dated)] = db.execute(_DATES).fetchall()
        dates = first and f"{_period(first, last)} UTC"
        some = f", in the {dated:,} that have a date" * (dated < found.calls)
        sampled = f"{found.sampled_out:,} healthy calls were sampled out: only shares count them"
        return el(
            "article.view",
            el(
                "p.facts",
                el("b", self.title),
                el("span", dates + some) if dates else None,
                el("span", sampled) if found.sampled_out else None,
            ),
            self._verdict(),
            el("dl.figures", self._figures()),
            self._causes(links, dated),
            el(
                "div.columns",
                plots.findings_over_time(db, found.calls),
                plots.latency(db, found.calls),
            ),
            self._worst_calls(links),
            tabindex=-1,
        )

    def _figures(self) -> Iterator[Html]:
        """Each says which calls it covers."""
        found = self._triage
        [(median_ms, slow_ms, timed)] = self._db.execute(_FIRST_AUDIO).fetchall()
        [(usd, priced, in_part)] = self._db.execute(_COST).fetchall()
        faulty = f"{found.affected:,} of {self.title}"
        replies = plots.covering(timed, found.calls, "have a timed reply")
        prices = plots.covering(priced, found.calls, "have a price")
        prices += f", and {in_part:,} of them only in part" if in_part else ""
        for name, value, covers in (
            ("With a fault", percent(found.affected / found.calls), faulty),
            ("First audio, median", duration(median_ms) if timed else "–", replies),
            ("First audio, p95", duration(slow_ms) if timed else "–", replies),
            ("Estimated cost", dollars(usd) if priced else "–", prices),
        ):
            yield el("div", el("dt", name), el("dd", value), el("dd.aside", covers))

    def _verdict(self) -> Html:
        found, outcomes = self._triage, self._outcomes
        ended = (el("span", f"{one.words} ", el("b", f"{n:,}")) for one, n in outcomes.items())
        more = el("p.facts.outcomes", el("b", "Outcomes"), ended)
        if found.groups:
            worst = min(group.severity for group in found.groups)  # error sorts before warning
            causes = counted(len(found.groups), "cause")
            sentence = f"{found.affected:,} of {self.title} had a fault, from {causes}."
            return headline(worst, f"{worst.title()}s", sentence, more)
        [(noted,)] = self._db.execute(_NOTED).fetchall()
        unfinished = sum(n for one, n in outcomes.items() if one is not Outcome.COMPLETED)
        sentence = f"No errors or warnings were found in {self.title}."
        sentence += f" {counted(unfinished, 'call')} ended badly." * bool(unfinished)
        sentence += f" {counted(noted, 'call')} had a note." * bool(noted)
        kind, label = ("info", "Notes") if noted or unfinished else ("ok", "Healthy")
        return headline(kind, label, sentence, more)

    def _causes(self, links: Mapping[str, str], dated: int) -> Child:
        found, examples = self._triage, self.examples()

        def entry(group: Group) -> Html:
            path, seq = group.example.path, group.example.seq
            link = links.get(path) if group.example.kept else None
            if link:
                link += f"&cause={examples[path].index(_cause(group)) + 1}&step={seq}"
            return _group(group, self._fix(group), link)

        most = f"The {_MOST_GROUPS} most common of {len(found.groups):,}."
        about = most if found.groups[_MOST_GROUPS:] else "The most common first."
        if 0 < dated < found.calls - found.sampled_out:
            about += f" Dates and trends cover only the {counted(dated, 'call')} with a date."
        entries = el("ul", map(entry, self._groups))
        return (
            card(".causes", "Causes", entries, aside=el("p.aside", about)) if self._groups else None
        )

    def _fix(self, group: Group) -> str | None:
        found = self._db.execute(_HELP, [group.example.path, group.example.seq, group.rule])
        return next((text for (text,) in found.fetchall()), None)

    def _worst_calls(self, links: Mapping[str, str]) -> Html:
        def row(call: _Call) -> list[Child]:
            name = trace_name(call.path, call.trace_id)
            return [
                el("a", name, href=links[call.path]) if call.path in links else name,
                plots.minute(call.started_at) if call.started_at else "–",
                call.model or "–",
                Outcome(call.outcome).words,
                *(
                    "–" if ms is None else duration(ms)
                    for ms in (call.duration_ms, call.slowest_ms)
                ),
                *(f"{count:,}" for count in (call.errors, call.warnings)),
            ]

        names = ["call", "started (UTC)", "model", "outcome", "length", "slowest reply"]
        names += "errors", "warnings"
        return card("", "Worst calls", table("Worst calls", names, map(row, self._worst)))


def _cause(group: Group) -> Cause:
    return Cause(group.rule, group.example.seq, group.example.message)


def _period(first: datetime, last: datetime) -> str:
    return " to ".join(dict.fromkeys(map(plots.minute, (first, last))))


def _group(group: Group, fix: str | None, link: str | None) -> Html:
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
        el("p.message", prose(group.example.message)),
        el("p.aside", "To fix: ", prose(fix)) if fix else None,
        el(
            "p.facts",
            el("a", "Open the shortest example", href=link) if link else None,
            el("span", f"Seen {_period(group.first_seen or seen, seen)}") if seen else None,
        ),
    )
    share = el("p", el("b", percent(group.rate.rate)), " ", counted(group.rate.count, "call"))
    rate = el(f"div.rate.{group.severity}", share, plots.trend(group.trend) if seen else None)
    return el("li.linked", about, rate, data_rule=group.rule, data_calls=group.rate.count)
