"""The SQL over the parts of a store."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from tracekit.index import database, listing
from tracekit.index.listing import Listing
from tracekit.index.progress import Progress
from tracekit.index.refresh import Runner, refresh
from tracekit.index.store import Store
from tracekit.index.tables import EVENTS, FRAMES, RUNS, Table


class Parts:
    """Those that are current once the store is up to date. They stay until `held` is closed."""

    def __init__(
        self,
        store: Store,
        listed: Listing,
        progress: Progress,
        run: Runner,
        held: ExitStack,
        only: Collection[str] | None = None,
        as_records: bool = False,
    ) -> None:
        snapshot = refresh(store, listed, progress, run, only, as_records)
        lease, self.spill = store.lease()
        held.enter_context(lease)
        self._parts = {store.root / part.name: part for part in snapshot.parts}
        # Stored paths are relative to the folder. Shown ones are as `check` shows them.
        prefix = database.literal(listing.trace_name(listed.prefix))
        self._shown = f"* REPLACE ({prefix} || path AS path)"

    def files(self, table: Table) -> list[Path]:
        files = (database.file_of(table, folder) for folder in self._parts)
        return [file for file in files if file.name in self._parts[file.parent].files]

    def query(self, table: Table) -> str:
        if table is not EVENTS:
            return self._stored(table, self._shown)
        return f"""
            {self._stored(EVENTS, self._shown)}
            UNION ALL SELECT {database.names(EVENTS.columns)} FROM (
                SELECT * REPLACE (unnest(range(seq, seq + len(times))) AS seq),
                    unnest(times) AS t_ms, unnest(frames) AS id
                FROM ({self._stored(RUNS, self._shown)})
            ) JOIN ({self._stored(FRAMES, "DISTINCT ON (id) *")}) USING (id)
        """

    def _stored(self, table: Table, columns: str) -> str:
        if files := self.files(table):
            return f"SELECT {columns} FROM {database.read_parquet(files)}"
        return database.no_rows(table.columns)
