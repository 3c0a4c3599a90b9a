"""What the user asked to see, and how each trace of it is to be opened."""

from dataclasses import dataclass, field
from pathlib import Path

from tracekit.analysis.user_reducer import UserReducer
from tracekit.query.selection import Selection
from tracekit.report.feed import Feed
from tracekit.settings import Settings, load_settings
from tracekit.text import counted, plain
from tracekit.trace.folder import walk
from tracekit.trace.source import open_source
from tracekit.why.scan import ExplainedScan


@dataclass(frozen=True)
class Workspace:
    traces: Selection  # what the SQL console and the triage view cover
    key: str | None = None
    reducer: UserReducer | None = None
    follow: bool = False
    settings: Settings = field(default_factory=load_settings)

    @property
    def name(self) -> str:
        only = self.traces.only
        where = counted(len(only), "file") if only else plain(str(self.traces.place), 40)
        return where + ", filtered" * bool(self.traces.filters)

    def scan(self, path: Path) -> ExplainedScan:
        source = open_source(path, self.key, unseal=True)
        feed = Feed(source, self.follow and source.is_trace)
        return ExplainedScan(feed, self.settings, self.reducer)

    def files(self) -> list[Path]:
        """Where to look for a trace by its id."""
        only = self.traces.only or []
        beside = {path.parent: None for path in only}
        siblings = (path for folder in beside for path in sorted(folder.glob("*.jsonl*")))
        return [*only, *siblings, *walk(self.traces.folder)]
