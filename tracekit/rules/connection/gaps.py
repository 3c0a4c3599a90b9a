"""Events that the trace lacks."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.text import counted


class TraceGap(Rule):
    """The recorder had to drop events, or the file has a damaged line.

    Rules that the gap could mislead stay silent. It is only info when nothing but the footer is
    missing: the call is still going, or the process was killed.
    """

    name = "trace-gap"
    severity = Severity.WARNING
    blames = "recorder"
    gap_proof = True
    help = "Look for tracekit's warning in the app's log, and run `tracekit verify` on the file."
    bad = """
        tracekit.wrap(client, dir="/mnt/slow-network-share")
    """
    good = """
        tracekit.wrap(client, dir="/var/lib/agent/traces")  # a local disk with room
    """

    _SHOWN = 20
    _count = 0

    @on(p.Gap)
    def _gap(self, gap: p.Gap) -> None:
        self._count += 1
        lost = f"{counted(gap.lost, 'event')} lost: " if gap.lost else ""
        more = " Later gaps are not listed." if self._count == self._SHOWN else ""
        if self._count <= self._SHOWN:
            self.report(self.step.event, f"The trace has a gap: {lost}{gap.reason}.{more}")

    @on(p.NoFooter)
    def _no_footer(self, part: p.NoFooter) -> None:
        where = "in the middle of a line" if part.torn else "with no footer"
        message = f"The file ends {where}: it is still being written, or its process was killed."
        self.report(self.step.event, message, severity=Severity.INFO)
