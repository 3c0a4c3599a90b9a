"""The state at the cursor: ours, the app's, and that of the user's own reducer."""

from collections.abc import Iterator

from textual.content import Content
from textual.widget import Widget

from tracekit.report.state import Cell, Row, state_rows
from tracekit.text import plain
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.themes import CHANGED, FAINT, GUESSED, WRONG
from tracekit.tui.widgets.listing import fitted

_ROOMY = 60
_WIDEST = 34


class StatePanel(Widget):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._cursor = cursor

    def render(self) -> Content:
        scan, width = self._cursor.scan, self.size.width
        roomy, app_reports = width >= _ROOMY, any(scan.timeline.states["app"].values())
        headings = {0: "reducer", 1: "your app"} | ({2: "--reducer"} if scan.reducer else {})
        if scan.reducer and not (roomy or app_reports):
            del headings[1]
        label = min(24, width // 3) if roomy else 9
        side = max(11 if scan.reducer else 10, width // 6)
        widths = [min(_WIDEST, width - label - side * (len(headings) - 1)), side, side]
        head = (fitted(Content(f"  {name}"), widths[at]) for at, name in headings.items())
        lines = [Content.assemble(" " * label, *head).stylize(FAINT)]
        for row in self._rows():
            ours = row.ours if roomy else row.ours._replace(note="")
            app = row.app if app_reports or row.kind != "server" else Cell(note="unknown")
            cells = [fitted(_drawn((ours, app, row.theirs)[at]), widths[at]) for at in headings]
            if not any(one.text or one.note for one in (app, row.theirs)):
                cells = [fitted(_drawn(ours), width - label)]
            name = Content.styled(row.name if roomy else row.short_name, FAINT)
            lines.append(Content.assemble(fitted(name, label), *cells))
        return Content("\n").join(lines)

    def _rows(self) -> Iterator[Row]:
        """As many calls as leave room for the rest. Their rows show which are open."""
        cursor, room = self._cursor, max(1, self.size.height - 5)
        for row in state_rows(cursor.scan, cursor.position, cursor.index_before, cursor.t_ms):
            room -= row.kind == "call"
            if row.kind != "open calls" and (row.kind != "call" or room >= 0):
                yield row


def _drawn(cell: Cell) -> Content:
    sign = "✖ " if cell.wrong else "» " if cell.changed and cell.text else "  "
    style = WRONG if cell.wrong else CHANGED if cell.changed else ""
    if cell.text.startswith("~"):
        style = f"{style} italic" if style else GUESSED
    note = f" {cell.note}" if cell.text and cell.note else cell.note
    changed_too = (" «" * (cell.wrong and cell.changed), CHANGED)
    return Content.assemble((sign + plain(cell.text, 200), style), changed_too, (note, FAINT))
