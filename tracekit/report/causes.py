"""Findings grouped under the finding that explains them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tracekit.protocol.event import Event
from tracekit.protocol.places import Place
from tracekit.rules.engine.rule import Finding, Severity

_GRAVEST_FIRST = list(reversed(Severity))


@dataclass(frozen=True)
class Diagnosis:
    """A cause, and everything that followed from it, directly or not, in step order."""

    cause: Finding
    consequences: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.cause, *self.consequences

    @property
    def severity(self) -> Severity:
        """That of its gravest finding."""
        return min((one.severity for one in self.findings), key=_GRAVEST_FIRST.index)

    @property
    def evidence(self) -> list[Event]:
        """The cause's own, and the step of each consequence."""
        events = {event.seq: event for event in self.cause.evidence}
        for one in self.consequences:
            events |= {event.seq: event for event in one.evidence if event.seq == one.seq}
        return [events[seq] for seq in sorted(events)]

    def own_place(self, consequence: Finding) -> Place | None:
        """The line of code that it names, unless a finding before it has named that already."""
        earlier = self.findings[: self.findings.index(consequence)]
        named = {place for one in earlier for place in one.at}
        return next((place for place in consequence.at[:1] if place not in named), None)


def diagnose(findings: Iterable[Finding]) -> list[Diagnosis]:
    """Each finding appears once. Within a trace the gravest come first, then the earliest."""
    by_trace: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_trace[finding.path].append(finding)
    return [
        diagnosis
        for found in by_trace.values()
        for diagnosis in sorted(
            _grouped(found), key=lambda one: (_GRAVEST_FIRST.index(one.severity), one.cause.seq)
        )
    ]


def _grouped(findings: list[Finding]) -> Iterator[Diagnosis]:
    """A finding whose cause was left out, as by --ignore, stands by itself."""
    named = {(one.rule, one.seq): number for number, one in reversed([*enumerate(findings)])}
    groups = {number: [number] for number in range(len(findings))}
    leader = list(range(len(findings)))
    for number, finding in enumerate(findings):
        cause = named.get(finding.caused_by) if finding.caused_by else None
        if cause is not None and (root := leader[cause]) != number:
            for member in groups.pop(number):
                leader[member] = root
                groups[root].append(member)
    for root, (_, *members) in groups.items():
        consequences = sorted((findings[number] for number in members), key=lambda one: one.seq)
        yield Diagnosis(findings[root], tuple(consequences))
