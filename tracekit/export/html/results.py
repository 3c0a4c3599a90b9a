"""The results of `test` or `explore`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tracekit.export.html.markup import Html, badge, card, el, headline, prose
from tracekit.report.ci import Case

_OUTCOMES = {
    "failure": ("error", "Failed"),
    "error": ("error", "Could not run"),
    "skipped": ("skipped", "Not checked"),
    "pass": ("ok", "Passed"),
}


def results(title: str, found: Sequence[Case], note: str, links: Mapping[str, str]) -> Html:
    def entry(case: Case) -> Html:
        opened = [links[path] for path in map(str, case.traces) if path in links]
        names = (
            [f"Open call {n}" for n in range(1, len(opened) + 1)]
            if opened[1:]
            else ["Open the call"]
        )
        return el(
            "li",
            el(
                "p.labels",
                badge(*_OUTCOMES[case.outcome]),
                el("b", case.name),
                (el("a.when", name, href=url) for name, url in zip(names, opened, strict=False)),
            ),
            el("p.message", prose(case.message)) if case.message else None,
            el("pre.command", case.rerun) if case.rerun and case.outcome != "pass" else None,
        )

    total = Counter[str](case.outcome for case in found)
    counts = (f"{total[one]:,} {_OUTCOMES[one][1].lower()}" for one in _OUTCOMES if total[one])
    worst = next((one for one in _OUTCOMES if total[one]), "pass")
    if worst == "skipped" and total["pass"]:
        worst = "pass"
    return el(
        "article.view",
        el("p.facts", el("b", title), el("span", prose(note)) if note else None),
        headline(*_OUTCOMES[worst], f"{', '.join(counts) or 'No fault was found'}."),
        card(".others", "Results", el("ul", map(entry, found))) if found else None,
        tabindex=-1,
    )
