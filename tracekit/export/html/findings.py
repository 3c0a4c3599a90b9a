"""A finding on a page: its labels, what followed from it, the fix, and the line of code."""

from collections.abc import Callable, Iterator, Sequence

from tracekit.export.html.markup import Child, Html, badge, card, el, prose
from tracekit.protocol.places import Place
from tracekit.report import code, sections
from tracekit.report.causes import Diagnosis
from tracekit.report.diagnostics import MOST_PLACES, NOUNS, counts
from tracekit.report.events import clock
from tracekit.report.scan import Scan
from tracekit.rules.engine.finding import Finding

Link = Callable[[int], str]  # from a step to its URL


def other_findings(
    scan: Scan, leading: Diagnosis | None, number: int, link: Link, with_source: bool
) -> Child:
    """Those that the lead with this number leaves out."""
    rest = [one for one in scan.diagnoses if one != leading]
    entries = (
        el(
            "li",
            el(
                "div.finding",
                el("p.labels", labels(one.cause, link)),
                el("p.message", prose(one.cause.message)),
                **identity(one.cause),
            ),
            consequences(one, link),
            el(
                "details",
                el("summary", "How to fix it"),
                remedy(one.cause.help, one.cause.at, with_source),
            ),
        )
        for one in rest
    )
    total = el("p.aside", counts(found for one in rest for found in one.findings))
    shown = {"data_cause": number, "hidden": number > 0}
    return card(".others", "Also found", el("ul", entries), aside=total, **shown) if rest else None


def not_checked(scan: Scan) -> Iterator[Html]:
    for group in sections.skipped(scan.not_checked):
        yield el("li", el("p.rules", group.rules), el("p.advice", prose(group.advice)))


def identity(finding: Finding) -> dict[str, object]:
    return {"data_rule": finding.rule, "data_seq": finding.seq, "data_severity": finding.severity}


def labels(finding: Finding, link: Link) -> Child:
    severity = finding.severity
    return (
        badge(severity, NOUNS[severity].title()),
        el("code.rule", finding.rule),
        el("span.aside", "inferred") if finding.inferred else None,
        when(finding.seq, finding.t_ms, link),
    )


def when(seq: int, t_ms: float | None, link: Link) -> Html:
    time = "" if t_ms is None else f" at {clock(t_ms)}"
    return el("a.when", f"Step {seq}{time}", href=link(seq))


def consequences(diagnosis: Diagnosis, link: Link) -> Child:
    entries = [
        el(
            "li.finding",
            el("span.so", "So"),
            el(
                "p",
                el("span.message", prose(one.message)),
                " ",
                el("code.rule", one.rule),
                " ",
                when(one.seq, one.t_ms, link),
                [el("span.place", code.label(at)) for at in [diagnosis.own_place(one)] if at],
            ),
            **identity(one),
        )
        for one in diagnosis.consequences
    ]
    return el("ul.consequences", entries) if entries else None


def remedy(fix: str | None, at: Sequence[Place], with_source: bool) -> Child:
    places = [_place(one, with_source and not n) for n, one in enumerate(at[:MOST_PLACES])]
    parts = (
        el("div.fix", el("h2", "Fix"), el("p", prose(fix))) if fix else None,
        el("div.code", el("h2", "In your code"), places) if places else None,
    )
    return el("div.remedy", parts) if any(parts) else None


def _place(place: Place, with_source: bool) -> Child:
    found = code.excerpt(place, context=1) if with_source else code.Excerpt(place)
    lines = [
        el("mark" if number == place.line else "span", el("i", str(number)), text)
        for number, text in found.lines
    ]
    return (
        el("p.place", code.label(place)),
        el("pre", lines) if lines else None,
        el("p.aside", f"Note: {code.CHANGED}.") if found.changed else None,
    )
