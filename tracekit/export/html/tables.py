"""The foot of a call's page: the transcript, the calls, the latencies and the cost."""

from tracekit.export.html.findings import Link
from tracekit.export.html.markup import Child, Html, card, el, fraction, scrolling, table
from tracekit.lifecycle.cost import total_usd
from tracekit.report import sections
from tracekit.report.events import clock
from tracekit.report.scan import Scan
from tracekit.text import dollars, duration


def transcript(scan: Scan, said: list[sections.Utterance], link: Link) -> Html:
    def line(one: sections.Utterance) -> Html:
        timeline = scan.timeline
        when = clock(timeline.time_of(one.seq)) if timeline.timed else f"step {one.seq}"
        cut = el("span.cut-off", "cut off") if one.cut_off else None
        return el(
            f"li.{one.speaker}.linked",
            el("a.when", when, href=link(one.seq)),
            el("b", one.speaker.title()),
            el("p", " ".join(one.text.split()), " ", cut),
            data_seq=one.seq,
        )

    return card(".transcript", "Transcript", scrolling("Transcript", el("ol", map(line, said))))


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
        el("p.note", found.note) if charges else None,
        aside=None if usd is None else el("p.aside", f"about {dollars(usd)}"),
    )


def latency(scan: Scan, link: Link) -> Html:
    requests = list(sections.waterfall(scan))
    longest = max((bar.end_ms for _, bars in requests for bar in bars), default=0)

    def row(bar: sections.Bar) -> Html:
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


def _table(label: str, found: sections.Table, link: Link, empty: str) -> Html:
    def cells(number: int) -> list[Child]:
        first, *rest = ("–" if value is None else str(value) for value in found.rows[number])
        linked = number < len(found.steps)
        return [el("a", first, href=link(found.steps[number])) if linked else first, *rest]

    if not found.rows:
        return el("p.note", empty)
    return table(label, found.headings, map(cells, range(len(found.rows))))
