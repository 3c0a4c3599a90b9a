"""What `tracekit why` says: the outcome, the suspects, the waits and the setup."""

from collections.abc import Iterator

from textual import events
from textual.content import Content

from tracekit.report import code
from tracekit.text import duration
from tracekit.tui.themes import FAINT, OWNERS
from tracekit.tui.widgets.listing import Listing
from tracekit.why.explanation import Explanation
from tracekit.why.scan import ExplainedScan
from tracekit.why.suspect import Suspect

_FIRST = 3  # suspects, before the waits
_TALLEST = 14  # beside the other panels


class WhyPanel(Listing):
    def __init__(self, scan: ExplainedScan) -> None:
        super().__init__()
        self._scan = scan
        self._lines: list[Content] = []

    def count(self) -> int:
        return len(self._lines)

    def line(self, number: int, width: int) -> Content:
        return self._lines[number]

    def nothing(self) -> str:
        return "Still reading the trace."

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # its lines are not there to be picked

    def sync(self, alone: bool) -> None:
        """If it is `alone`, it has all the room that the other panels had."""
        self.border_title, self._lines = "Why", []
        if self._scan.caught_up:
            explanation = self._scan.explanation
            self.border_title = f"Why · outcome: {explanation.outcome.words}"
            self._lines = [*_lines(explanation, max(20, self.app.size.width - 5))]
        self.border_subtitle = "J/K scroll  Enter close  w open again"
        self.styles.height = "1fr" if alone else min(_TALLEST, max(1, len(self._lines)) + 2)
        self.show(-1, reveal=False)


def _lines(explanation: Explanation, width: int) -> Iterator[Content]:
    """Later suspects and fixes come last, so that a small screen shows what matters most."""
    suspects = [*enumerate(explanation.suspects, 1)]
    if not suspects:
        yield Content.styled("Nothing stands out.", "bold $success")
    for note in explanation.notes:
        yield from _hung("Note ", Content.styled(note.message, FAINT), width)
    for number, suspect in suspects[:_FIRST]:
        yield from _hung(f"{number}. ", _message(suspect, "bold" * (number == 1)), width)
        if suspect.help and number == 1:
            yield from _hung("   Fix ", Content(suspect.help), width, "bold $success")
    if waits := explanation.waits:
        total = duration(sum(share.ms for share in waits))
        shares = (
            Content.assemble(("■", OWNERS[one.owner]), f" {one.name} {duration(one.ms)}")
            for one in waits
        )
        yield from _packed(Content.styled(f"Waited {total}", "bold"), shares, width)
    if explanation.setup:
        yield from _hung("Setup ", Content.styled(explanation.setup, FAINT), width)
    for number, suspect in suspects[1:]:
        if number > _FIRST:
            yield from _hung(f"{number}. ", _message(suspect, ""), width)
        if suspect.help:
            yield from _hung(f"To fix {number}: ", Content(suspect.help), width, "bold $success")


def _message(suspect: Suspect, style: str) -> Content:
    place = f"  {code.label(suspect.at[0])}" if suspect.at else ""
    about = ", ".join(filter(None, (suspect.rule, f"step {suspect.seq}" if suspect.seq else "")))
    return Content.assemble((suspect.message, style), (place, "$secondary"), (f"  {about}", FAINT))


def _hung(label: str, text: Content, width: int, style: str = "bold") -> Iterator[Content]:
    for at, row in enumerate(text.wrap(width - len(label))):
        yield Content.assemble((" " * len(label) if at else label, style), row)


def _packed(label: Content, parts: Iterator[Content], width: int) -> Iterator[Content]:
    row = label
    for part in parts:
        if row.cell_length + 2 + part.cell_length > width:
            yield row
            row = Content(" " * label.cell_length)
        row = Content.assemble(row, "  ", part)
    yield row
