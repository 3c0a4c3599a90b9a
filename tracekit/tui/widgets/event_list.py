"""The events, one readable line each."""

from textual.content import Content

from tracekit.protocol.describe import ARROWS
from tracekit.report.events import brief, is_folded, moment
from tracekit.text import plain
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.model.rows import Row
from tracekit.tui.themes import DIRECTIONS, FAINT, SEVERITIES
from tracekit.tui.widgets.listing import Listing

_ROOMY = 52
_KEY_KINDS = ("tool_call", "tool_response", "cancellation", "turn_complete", "status", "close")


class EventList(Listing):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._cursor = cursor

    def count(self) -> int:
        return len(self._cursor.rows)

    def nothing(self) -> str:
        return "No event passes the filter." if self._cursor.scan.events else "No events yet."

    def sync(self, moved: bool) -> None:
        cursor, rows = self._cursor, self._cursor.rows
        title = f"Events {len(rows.shown):,}/{len(cursor.scan.events):,}"
        self.border_title = Content(f"{title}  / {plain(rows.filter.text)}".removesuffix("  / "))
        hidden = None if rows.shows(cursor.index) else cursor.event
        self.border_subtitle = f"step {hidden.seq} is filtered out" if hidden else ""
        self.show(rows.number_of(cursor.index), moved)

    def line(self, number: int, width: int) -> Content:
        cursor, scan = self._cursor, self._cursor.scan
        row = cursor.rows[number]
        here = row.first <= cursor.index <= row.last
        event = scan.events[cursor.index if here and cursor.index < row.last else row.first]
        findings = scan.findings_between(row.first, row.last)
        glyph, colour = SEVERITIES[findings[0].severity] if findings else (" ", "")
        place = []
        if width >= _ROOMY or not scan.timeline.timed:
            place.append(f"{event.seq:>{len(str(scan.events[-1].seq))}}")
        if scan.timeline.timed:
            end = scan.timeline.times[-1]
            time = "" if event.t_ms is None else moment(event.t_ms, end)
            place.append(time.rjust(len(moment(end, end))))
        text = self._text(row)
        return Content.assemble(
            ("▶" if here else " ", "$primary"),
            (glyph, colour),
            (f" {'  '.join(place)} ", FAINT),
            text.stylize(f"bold {colour}") if findings else text,
            (f"  {', '.join(dict.fromkeys(one.rule for one in findings))}", colour)
            if findings and width >= _ROOMY
            else "",
        )

    def _text(self, row: Row) -> Content:
        cursor, scan = self._cursor, self._cursor.scan
        if row.summary:
            if row.first <= cursor.index < row.last:
                inside = scan.events[cursor.index]
                text = f"▸ {ARROWS[inside.dir]} {brief(inside)}, in {row.summary}"
                return Content(text)
            return Content.styled(f"▸ {row.summary}", FAINT)
        event = scan.events[row.first]
        text = brief(event, scan.state_after(row.first - 1) if event.dir == "app" else None)
        colour = DIRECTIONS[event.dir]
        quiet = FAINT if is_folded(event) else ""
        return Content.assemble(
            ("┊ " if row.opened else "", FAINT),
            (f"{ARROWS[event.dir]} ", colour),
            (text, colour if event.kind in _KEY_KINDS or event.dir == "app" else quiet),
        )
