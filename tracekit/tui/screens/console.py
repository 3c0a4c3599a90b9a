"""SQL over the index. A row that names a trace opens it."""

import asyncio
from itertools import islice
from pathlib import Path
from typing import ClassVar, NamedTuple

import duckdb
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import Screen
from textual.suggester import SuggestFromList
from textual.widgets import DataTable, Input, Static

from tracekit.errors import TracekitError
from tracekit.index import database
from tracekit.index.named import named_queries
from tracekit.index.progress import Progress
from tracekit.index.tables import TABLES
from tracekit.query.results import Answer
from tracekit.text import counted, plain
from tracekit.tui import keys
from tracekit.tui.model.sessions import find
from tracekit.tui.screens.debugger import Debugger
from tracekit.tui.themes import FAINT, KEY
from tracekit.tui.widgets.bars import Hints
from tracekit.tui.workspace import Workspace

_FIRST_QUERY = "SELECT trace_id, seq, rule, message FROM findings ORDER BY ALL"
_MOST_ROWS = 1000
_WIDEST_CELL = 120
_HINTS = (
    (9, "Enter", "run, or open the row"),
    (7, "Tab", "query or rows"),
    (3, "↑↓", "history"),
    (2, "^r", "index again"),
    (8, "Esc", "back"),
    (5, "^q", "quit"),
)


class _Result(NamedTuple):
    columns: list[str]
    rows: list[tuple[str | None, ...]]


class _Skipped(Progress):
    def __init__(self) -> None:
        self.files: list[str] = []

    def skipped(self, path: Path | str, why: str) -> None:
        self.files.append(f"{path}: {why}")


class Console(Screen[None]):
    KEYS = keys.CONSOLE
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(KEYS)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._named = workspace, named_queries()
        self._input = Input(_FIRST_QUERY, suggester=SuggestFromList(self._named))
        self._table: DataTable[Text] = DataTable(cursor_type="row")
        self._status = Static(id="status")
        self._skipped = _Skipped()
        self._db: duckdb.DuckDBPyConnection | None = None
        self._result = _Result([], [])
        self._history: list[str] = []
        self._recalled = 0
        self._busy = False

    def compose(self) -> ComposeResult:
        tables = " ".join(table.name for table in TABLES)
        title = Content.assemble((f" SQL over {self._workspace.name}", KEY), (f"  {tables}", FAINT))
        yield Static(title, classes="headline")
        yield from (self._input, self._status, self._table, Hints(*_HINTS))

    def on_mount(self) -> None:
        self.set_focus(self._input)
        self._say(f"Enter runs it. Or name a query: {', '.join(self._named)}")

    def on_unmount(self) -> None:
        if self._db:
            self._db.interrupt()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if (sql := event.value.strip()) and not self._busy:
            self._history = [*(old for old in self._history if old != sql), sql]
            self._recalled, self._busy = len(self._history) - 1, True
            self._say("Running… Esc stops it." if self._db else "Indexing, then running…")
            self.run_worker(self._run(self._named[sql].sql if sql in self._named else sql))

    async def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        names = (name.lower() for name in self._result.columns)
        row = dict(zip(names, self._result.rows[event.cursor_row], strict=True))
        trace_id, seq = row.get("trace_id"), row.get("seq") or ""
        try:
            if not trace_id:
                raise TracekitError("To open a row, select its trace_id and, for a step, its seq.")
            path = find(self._workspace.files(), lambda one: one.trace_id == trace_id, trace_id)
            if path is None and self._workspace.traces.bucket:
                path = self._workspace.traces.one(trace_id)
            if path is None:
                raise TracekitError(f"Found no trace {trace_id}.")
            at = int(seq) if seq.isdecimal() and len(seq) < 12 else None
            await self.app.push_screen(Debugger(self._workspace, self._workspace.scan(path), at))
        except TracekitError as error:
            self._say(f"✖ {error}", "$error")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "recall" or self._input.has_focus

    def action_recall(self, direction: int) -> None:
        if 0 <= self._recalled + direction < len(self._history):
            self._recalled += direction
            self._input.value = self._history[self._recalled]
            self._input.action_end()

    async def action_back(self) -> None:
        if self._busy and self._db:
            self._db.interrupt()
        else:
            await self.run_action("app.leave")

    def action_reindex(self) -> None:
        if not self._busy:
            self._db, self._skipped = None, _Skipped()
            self.on_input_submitted(Input.Submitted(self._input, self._input.value))

    async def _run(self, sql: str) -> None:
        try:
            self._show(await asyncio.to_thread(self._ask, sql))
        except duckdb.InterruptException:
            self._say("Stopped.")
        except duckdb.Error as error:
            self._say(f"✖ {database.failure(error)}", "$error")
        except TracekitError as error:
            self._say(f"✖ {error}", "$error")
        finally:
            self._busy = False

    def _ask(self, sql: str) -> _Result:
        if self._db is None:
            self._db = self._workspace.traces.connect(self._skipped)
        answer = Answer(self._db, sql)
        return _Result(answer.columns, list(islice(answer.texts(), _MOST_ROWS + 1)))

    def _show(self, result: _Result) -> None:
        self._result, rows = result, result.rows[:_MOST_ROWS]
        self._table.clear(columns=True)
        self._table.add_columns(*map(_cell, result.columns))
        self._table.add_rows([*map(_cell, row)] for row in rows)
        said = f"{'The first ' * (len(result.rows) > _MOST_ROWS)}{counted(len(rows), 'row')}."
        if rows and "trace_id" in map(str.lower, result.columns):
            said += " Enter opens one."
            self.set_focus(self._table)
        if skipped := self._skipped.files:
            said += f" Skipped {counted(len(skipped), 'file')}: {skipped[0]}"
        self._say(said)

    def _say(self, text: str, style: str = FAINT) -> None:
        self._status.update(Content.styled(plain(text, 600), style))


def _cell(value: str | None) -> Text:
    return Text("NULL", "dim italic") if value is None else Text(plain(value, _WIDEST_CELL))
