"""The foot of a call's page: the transcript, the waits, the calls, the latencies and the cost."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracekit.export.html.findings import Link
from tracekit.export.html.markup import Child, Html, card, el, fraction, prose, scrolling, table
from tracekit.lifecycle.cost import total_usd
from tracekit.lifecycle.measures import Measures
from tracekit.report import sections
from tracekit.report.events import clock
from tracekit.report.scan import Scan
from tracekit.report.transcript import Utterance
from tracekit.report.waits import waits_table
from tracekit.text import dollars, duration


class _Bar(NamedTuple):
    kind: str  # wait, tool or unanswered
    name: str
    start_ms: float
    end_ms: float
    seq: int
    estimated: bool = False


def transcript(scan: Scan, said: list[Utterance], link: Link) -> Html:
    def line(one: Utterance) -> Html:
        timeline, t_ms = scan.timeline, math.floor(one.t_ms)
        when, href = f"step {one.seq}", link(one.seq)
        if timeline.timed:
            step = scan.events[max(0, bisect_right(timeline.times, one.t_ms) - 1)].seq
            when, href = clock(t_ms), f"{link(one.seq if one.typed else step)}&t={t_ms}"
        flaws = ((" ", el(f"span.flaw.{kind.split()[0]}", kind)) for kind in one.flaws)
        return el(
            f"li.{one.speaker}.linked",
            el("a.when", when, href=href),
            el("b", one.speaker.title()),
            el("p", " ".join(one.text.split()), flaws),
            data_t=t_ms,
        )

    return card(".transcript", "Transcript", scrolling("Transcript", el("ol", map(line, said))))


def waits(scan: Scan, link: Link) -> Child:
    found = waits_table(scan.analysis.silences())
    note = el("p.note", found.note) if found.note else None
    return (
        card(".silences", "Waits", _table("Waits", found, link, ""), note) if found.rows else None
    )


def calls(scan: Scan, link: Link) -> Html:
    found = sections.calls_table(scan.analysis.state.calls, clock)
    return card(
        ".calls", "Tool calls", _table("Tool calls", found, link, "The model called no tool.")
    )


def cost(scan: Scan, link: Link) -> Html:
    charges = scan.analysis.meter.charges
    found, usd = sections.cost_table(charges), total_usd(charges)
    return card(
        ".cost",
        "Cost",
        _table("Cost", found, link, "No usage was reported."),
        el("p.note", prose(found.note)) if charges else None,
        aside=None if usd is None else el("p.aside", f"about {dollars(usd)}"),
    )


def latency(scan: Scan, link: Link) -> Html:
    requests = list(_waterfall(scan))
    longest = max((bar.end_ms for _, bars in requests for bar in bars), default=0)

    def row(bar: _Bar) -> Html:
        ms = bar.end_ms - bar.start_ms
        x, width = fraction(bar.start_ms, longest), fraction(max(ms, longest / 200), longest)
        shape = el(f"rect.{bar.kind}", x=x, width=width, height=10, rx=3)
        return el(
            "a",
            el("span", bar.name, ", unanswered" * (bar.kind == "unanswered")),
            el("svg", shape, aria_hidden="true"),
            el("span", "~" * bar.estimated, duration(ms)),
            href=link(bar.seq),
        )

    groups = [
        el("li", el("h3", f"Request {one.interaction}"), map(row, bars)) for one, bars in requests
    ]
    return card(
        ".latency",
        "Latency",
        scrolling("Latency", el("ol", groups)) if groups else el("p.note", "No request was timed."),
        aside=el("p.aside", "from the end of the caller's speech"),
    )


def _waterfall(scan: Scan) -> Iterator[tuple[Measures, list[_Bar]]]:
    """For each request, what the caller waited for, counted from the end of their speech."""
    timeline, calls = scan.timeline, defaultdict(list)
    for call in scan.analysis.state.calls:
        calls[call.interaction].append(call)
    for one in scan.measures if timeline.timed else ():
        zero_ms = timeline.interactions[one.interaction].start_ms
        bars = [
            _Bar("wait", latency.name, 0, latency.ms, one.seq, latency.estimated)
            for latency in sections.latencies(one, sections.SINCE_SPEECH)
        ]
        for call in calls[one.interaction]:
            start_ms, end_ms = (max(0, ms - zero_ms) for ms in timeline.span_of(call))
            kind = "tool" if call.response else "unanswered"
            bars.append(_Bar(kind, call.name, start_ms, end_ms, call.issued.seq))
        if bars:
            yield one, sorted(bars, key=lambda bar: bar.end_ms)


def _table(label: str, found: sections.Table, link: Link, empty: str) -> Html:
    def cells(number: int) -> list[Child]:
        first, *rest = ("–" if value is None else str(value) for value in found.rows[number])
        linked = number < len(found.steps)
        return [el("a", first, href=link(found.steps[number])) if linked else first, *rest]

    if not found.rows:
        return el("p.note", empty)
    return table(label, found.headings, map(cells, range(len(found.rows))))
