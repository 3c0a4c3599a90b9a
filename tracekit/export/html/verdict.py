"""The top of a call's page: how it ended, the likeliest cause and its fix, and other suspects."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracekit.export.html import findings
from tracekit.export.html.findings import Link
from tracekit.export.html.markup import Child, Html, badge, el, prose
from tracekit.lifecycle.outcome import Outcome
from tracekit.report import code, sections
from tracekit.report.causes import Diagnosis
from tracekit.text import counted
from tracekit.why.scan import ExplainedScan
from tracekit.why.suspect import Suspect, Weight

_UNFOLDED = 3  # further suspects


class Lead(NamedTuple):
    """What a page opens on. With neither, nothing stands out."""

    suspect: Suspect | None = None
    diagnosis: Diagnosis | None = None


class Cause(NamedTuple):
    """One that an overview lists, as it is in its example."""

    rule: str  # or an outcome
    seq: int
    message: str


def leads(scan: ExplainedScan, wanted: Iterable[Cause]) -> Iterator[Lead]:
    """The likeliest cause, and then each of these. An outcome has no finding behind it."""
    if suspects := scan.explanation.suspects:
        yield Lead(suspects[0], scan.diagnosis_behind(suspects[0]))
    else:
        yield _lead_of(scan, scan.fault or next(iter(scan.diagnoses), None))
    named = {(one.rule, one.seq): Diagnosis(one) for one in scan.findings}
    named |= {(one.cause.rule, one.cause.seq): one for one in scan.diagnoses}
    for rule, seq, message in wanted:
        if found := named.get((rule, seq)):
            yield _lead_of(scan, found)
        else:
            yield Lead(Suspect(Weight.SYMPTOM, message, seq=seq))


def _lead_of(scan: ExplainedScan, diagnosis: Diagnosis | None) -> Lead:
    if diagnosis is None:
        return Lead()
    one = diagnosis.cause
    own = Suspect(Weight.CERTAIN, one.message, one.help, one.seq, one.at, one.rule)
    listed = (s for s in scan.explanation.suspects if (s.rule, s.seq) == (one.rule, one.seq))
    return Lead(next(listed, own), diagnosis)


def verdict(scan: ExplainedScan, lead: Lead, number: int, link: Link, with_source: bool) -> Html:
    """`number` is its place among the call's leads."""
    seq = lead.suspect and lead.suspect.seq
    return el(
        "section.verdict.lead",
        _suspected(scan, lead.suspect, lead.diagnosis, link, with_source)
        if lead.suspect
        else _healthy(scan),
        _other_suspects(scan, lead, link),
        data_cause=number,
        data_step=seq,
        data_t=scan.timeline.time_of(seq) if seq else None,
        hidden=number > 0,
    )


def _suspected(
    scan: ExplainedScan, suspect: Suspect, found: Diagnosis | None, link: Link, with_source: bool
) -> Child:
    others = len(scan.findings) - len(found.findings if found else ())
    more = el("button.more", f"{counted(others, 'other finding')} ↓", type="button")
    if found:
        labels = findings.labels(found.cause, link)
    else:
        kind = "suspect" if _rank(scan, suspect) else "error"
        labels = badge(kind, kind.title()), _step(scan, suspect, link)
    head = el(
        "div.finding" if found else "div",
        el("p.labels", labels, _outcome(scan), more if others else None),
        el("h1.message", prose(suspect.message), data_rank=_rank(scan, suspect)),
        **findings.identity(found.cause) if found else {},
    )
    consequences = findings.consequences(found, link) if found else None
    return head, consequences, findings.remedy(suspect.help, suspect.at, with_source)


def _healthy(scan: ExplainedScan) -> Child:
    if not scan.events:
        label, sentence = badge("skipped", "Not checked"), "This trace has no events."
        return el("p.labels", label), el("h1.message", sentence)
    groups = sections.skipped(scan.not_checked)
    rules = counted(len({one.rule for one in scan.not_checked}), "rule")
    caveat = el(
        "details.skipped",
        el("summary", f"Not checked: {rules}, for lack of evidence"),
        el("ul", findings.not_checked(scan)),
    )
    return (
        el("p.labels", badge("ok", "Healthy"), _outcome(scan)),
        el("h1.message", "Nothing stands out. No errors or warnings were found in this call."),
        (el("p.aside", "Note: ", prose(one.message)) for one in scan.explanation.notes),
        caveat if groups else el("p.aside", "Every rule was checked."),
    )


def _outcome(scan: ExplainedScan) -> Html:
    outcome = scan.explanation.outcome
    kind = "" if outcome is Outcome.COMPLETED else ".bad"
    return el(f"span.outcome{kind}", "Outcome: ", el("b", outcome.words), data_outcome=outcome)


def _other_suspects(scan: ExplainedScan, lead: Lead, link: Link) -> Child:
    def entry(suspect: Suspect) -> Html:
        rank = _rank(scan, suspect)
        return el(
            "li",
            el("span", prose(suspect.message), data_rank=rank),
            " ",
            _step(scan, suspect, link),
            (el("span.place", code.label(place)) for place in suspect.at[:1]),
            el("p.aside", prose(suspect.help)) if suspect.help else None,
            value=rank,
        )

    rest = [entry(one) for one in scan.explanation.suspects if one is not lead.suspect]
    more = el("details", el("summary", f"{len(rest) - _UNFOLDED} more"), el("ol", rest[_UNFOLDED:]))
    body = el("ol", rest[:_UNFOLDED]), more if rest[_UNFOLDED:] else None
    heading = "Other suspects" if len(rest) < len(scan.explanation.suspects) else "Suspects"
    return el("div.suspects", el("h2", heading), body) if rest else None


def _rank(scan: ExplainedScan, suspect: Suspect) -> int | None:
    return next((n for n, one in enumerate(scan.explanation.suspects, 1) if one is suspect), None)


def _step(scan: ExplainedScan, suspect: Suspect, link: Link) -> Child:
    if not suspect.seq:
        return None
    t_ms = scan.timeline.time_of(suspect.seq) if scan.timeline.timed else None
    return findings.when(suspect.seq, t_ms, link)
