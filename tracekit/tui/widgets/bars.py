"""The single lines and the banner that frame a screen."""

from collections import Counter
from collections.abc import Sequence

from textual.content import Content
from textual.widget import Widget

from tracekit.lifecycle.outcome import Outcome
from tracekit.report import code
from tracekit.report.events import clock
from tracekit.report.sections import trace_name
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.text import counted, plain
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.themes import FAINT, KEY, SEVERITIES
from tracekit.tui.widgets import tab_contents
from tracekit.tui.widgets.listing import fitted
from tracekit.why.scan import ExplainedScan

_TALLEST = 5
_SAMPLED = 50


def squeezed(items: Sequence[tuple[int, Content]], width: int) -> Content:
    """In order, leaving out those of the lowest rank until the rest fit."""
    kept = [item for item in items if item[1]]
    while len(kept) > 1 and sum(text.cell_length + 2 for _, text in kept) > width + 1:
        kept.remove(min(reversed(kept), key=lambda item: item[0]))
    return fitted(Content(" ") + Content("  ").join(text for _, text in kept), width)


def tallied(errors: int, warnings: int, words: bool = True) -> Content:
    counts = {Severity.ERROR: errors, Severity.WARNING: warnings}
    found = [
        Content.styled(
            f"{SEVERITIES[severity][0]} {counted(count, severity) if words else count}",
            f"bold {SEVERITIES[severity][1]}",
        )
        for severity, count in counts.items()
        if count
    ]
    return Content(" ").join(found) or Content.styled("✔ clean", "$success")


def _lead(scan: ExplainedScan, notes: int) -> str:
    """What keeps a call with no error or warning from being clean."""
    if notes:
        return f"i {counted(notes, 'note')}"
    suspects = scan.explanation.suspects if scan.caught_up else ()
    return f"? {counted(len(suspects), 'suspect')}" if suspects else ""


class Headline(Widget):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self.speed: int | None = None
        self._cursor = cursor

    def render(self) -> Content:
        cursor, scan = self._cursor, self._cursor.scan
        header, event = scan.source.header, cursor.event
        name = trace_name(scan.source.path, header.trace_id)
        counts = Counter(finding.severity for finding in scan.findings)
        verdict = tallied(counts[Severity.ERROR], counts[Severity.WARNING], self.size.width > 99)
        if counts.total() == counts[Severity.INFO] and (lead := _lead(scan, counts.total())):
            verdict = Content.styled(lead, "bold $primary")
        sound, integrity = scan.feed.integrity
        if scan.problem:
            sound, integrity = False, "read only in part"
        elif not (scan.caught_up or scan.follow):
            sound, integrity, verdict = True, "", Content.styled("reading…", "$warning")
        outcome = scan.analysis.outcome() if scan.caught_up and not scan.feed.live else None
        ended = outcome.value.replace("_", " ") if outcome and event else ""
        times = (
            f"{clock(cursor.t_ms)} / {clock(scan.timeline.times[-1])}"
            if scan.timeline.timed and event
            else ""
        )
        tags = " ".join(f"{name}={value}" for name, value in header.tags.items())
        model = cursor.state.connection.model or scan.analysis.state.connection.model
        items = [
            (9, plain(name, 24), KEY),
            (2, plain(model or "", 60), ""),
            (0, plain(tags, 80), FAINT),
            (3, f"↑ parent {header.parent[:8]} (p)" if header.parent else "", "$secondary"),
            (7, f"step {event.seq:,}" if event else "", ""),
            (5, times, ""),
            (4, ended, FAINT) if outcome is Outcome.COMPLETED else (8, ended, "bold $error"),
            (8, f"▶ {self.speed}×" if self.speed else "", "bold $success"),
            (8, "● live" if scan.follow and scan.feed.live else "", "bold $error"),
            (
                4,
                counted(len(cursor.breakpoints), "breakpoint") * bool(cursor.breakpoints),
                "$accent",
            ),
            (6, "unsealed" * scan.source.unsealed, "$warning"),
            (3 if sound else 8, integrity, FAINT if sound else "bold $warning"),
        ]
        ranked = [(rank, Content.styled(text, style)) for rank, text, style in items]
        ranked.insert(-1, (8, verdict))
        return squeezed(ranked, self.size.width)


class Banner(Widget):
    """The finding at the cursor, and its fix."""

    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._cursor = cursor
        self._fitted: tuple[list[Finding], int] = [], 0

    def sync(self) -> None:
        finding, event = self._cursor.finding, self._cursor.event
        self.display = finding is not None
        here = finding.severity.value if finding and event and finding.seq == event.seq else ""
        if self.classes != {here} - {""}:
            self.set_classes(here)
        # One height for the whole trace, so that the panels above do not jump about.
        fitting = self._cursor.scan.findings[:_SAMPLED], self.app.size.width - 3
        if fitting != self._fitted:
            self._fitted = findings, width = fitting
            needed = (sum(map(len, _wrapped(one, width))) for one in findings)
            self.styles.height = min(_TALLEST, max(needed, default=2))
        self.refresh()

    def render(self) -> Content:
        finding, event = self._cursor.finding, self._cursor.event
        if not (finding and event):
            return Content()
        if finding.seq != event.seq:
            key = "e goes to it" if finding.seq > event.seq else "E goes back to it"
            elsewhere = f"  step {finding.seq}; {key}\n{finding.message}"
            return Content.assemble(tab_contents.title(finding), (elsewhere, FAINT))
        said, fix = _wrapped(finding, self.size.width)
        room = max(1, self.size.height - min(2, len(fix)))
        if len(said) > room:  # the fix must not be pushed out, and its tab has the rest
            said[room - 1 :] = [fitted(Content(" ").join(said[room - 1 :]), self.size.width)]
        return Content("\n").join(said + fix)


def _wrapped(finding: Finding, width: int) -> tuple[list[Content], list[Content]]:
    place = (f"  {code.label(finding.at[0])}" if finding.at else "", "$secondary")
    said = Content.assemble(tab_contents.title(finding), "  ", (finding.message, "bold"), place)
    fix = Content.assemble(("Fix  ", "bold $success"), finding.help)
    if cause := finding.caused_by:
        fix = Content.assemble(("Caused by  ", "bold"), f"{cause.rule} at step {cause.seq}")
    return said.wrap(max(10, width)), fix.wrap(max(10, width))


class Hints(Widget):
    """The main keys or, until the next move, a word on why the last key did nothing."""

    def __init__(self, *hints: tuple[int, str, str]) -> None:
        super().__init__()
        self._hints = hints
        self._said = ""

    def say(self, text: str = "") -> None:
        if text != self._said:
            self._said = text
            self.refresh()

    def render(self) -> Content:
        if self._said:
            return fitted(Content.styled(f" {plain(self._said)}", "bold $warning"), self.size.width)
        hints = [(rank, Content.assemble((key, KEY), f" {job}")) for rank, key, job in self._hints]
        return squeezed(hints, self.size.width)
