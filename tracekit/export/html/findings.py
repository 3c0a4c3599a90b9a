"""The top of a call's page: what went wrong, the fix, and the line of code."""

from collections.abc import Callable, Iterator

from tracekit.export.html.markup import Child, Html, badge, card, el, headline
from tracekit.protocol.places import Place
from tracekit.report import code, sections
from tracekit.report.causes import Diagnosis
from tracekit.report.diagnostics import MOST_PLACES, NOUNS, counts
from tracekit.report.events import clock
from tracekit.report.scan import Scan
from tracekit.rules.engine.rule import Finding
from tracekit.text import counted

Link = Callable[[int], str]  # from a step to its URL


def verdict(scan: Scan, link: Link, with_source: bool) -> Html:
    if (leading := scan.fault) is None:
        return _healthy(scan)
    cause, others = leading.cause, len(scan.findings) - len(leading.findings)
    more = el("button.more", f"{counted(others, 'other finding')} ↓", type="button")
    return el(
        "section.verdict",
        el(
            "div.finding",
            el("p.labels", _labels(cause, link), more if scan.diagnoses[1:] else None),
            el("h1.message", cause.message),
            **_identity(cause),
        ),
        _consequences(leading, link),
        _remedy(cause, with_source),
    )


def other_findings(scan: Scan, link: Link, with_source: bool) -> Child:
    rest = scan.diagnoses[bool(scan.fault) :]
    entries = (
        el(
            "li",
            el(
                "div.finding",
                el("p.labels", _labels(one.cause, link)),
                el("p.message", one.cause.message),
                **_identity(one.cause),
            ),
            _consequences(one, link),
            el("details", el("summary", "How to fix it"), _remedy(one.cause, with_source)),
        )
        for one in rest
    )
    title = "Also found" if scan.fault else "Notes"
    total = el("p.aside", counts(found for one in rest for found in one.findings))
    return card(".others", title, el("ul", entries), aside=total) if rest else None


def not_checked(scan: Scan) -> Iterator[Html]:
    for group in sections.skipped(scan.not_checked):
        yield el("li", el("p.rules", group.rules), el("p.advice", group.advice))


def _healthy(scan: Scan) -> Html:
    skipped = ", ".join(group.rules for group in sections.skipped(scan.not_checked))
    caveat = el(
        "details.skipped",
        el("summary", f"Not checked: {skipped}"),
        el("ul", not_checked(scan)),
    )
    detail = caveat if scan.not_checked else el("p.aside", "Every rule was checked.")
    if not scan.events:
        return headline("skipped", "Not checked", "This trace has no events.")
    return headline("ok", "Healthy", "No errors or warnings were found in this call.", detail)


def _identity(finding: Finding) -> dict[str, object]:
    return {"data_rule": finding.rule, "data_seq": finding.seq, "data_severity": finding.severity}


def _labels(finding: Finding, link: Link) -> Child:
    severity = finding.severity
    return (
        badge(severity, NOUNS[severity].title()),
        el("code.rule", finding.rule),
        el("span.aside", "inferred") if finding.inferred else None,
        _when(finding, link),
    )


def _when(finding: Finding, link: Link) -> Html:
    time = "" if finding.t_ms is None else f" at {clock(finding.t_ms)}"
    return el("a.when", f"Step {finding.seq}{time}", href=link(finding.seq))


def _consequences(diagnosis: Diagnosis, link: Link) -> Child:
    entries = [
        el(
            "li.finding",
            el("span.so", "So"),
            el(
                "p",
                el("span.message", one.message),
                " ",
                el("code.rule", one.rule),
                " ",
                _when(one, link),
                [el("span.place", code.label(at)) for at in [diagnosis.own_place(one)] if at],
            ),
            **_identity(one),
        )
        for one in diagnosis.consequences
    ]
    return el("ul.consequences", entries) if entries else None


def _remedy(finding: Finding, with_source: bool) -> Html:
    places = [_place(one, with_source and not n) for n, one in enumerate(finding.at[:MOST_PLACES])]
    return el(
        "div.remedy",
        el("div.fix", el("h2", "Fix"), el("p", finding.help)),
        el("div.code", el("h2", "In your code"), places) if places else None,
    )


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
