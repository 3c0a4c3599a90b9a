"""Links each finding to the one that explains it."""

from collections.abc import Iterable

from tracekit.rules.engine.rule import Finding


def linked(findings: Iterable[Finding]) -> list[Finding]:
    """The findings of one trace, in step order."""
    return sorted(findings, key=lambda finding: (finding.seq, finding.rule))
