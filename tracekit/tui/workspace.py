"""What the user asked to see, and how each trace of it is to be opened."""

from dataclasses import dataclass, field
from pathlib import Path

from tracekit.analysis.user_reducer import UserReducer
from tracekit.report.feed import Feed
from tracekit.settings import Settings, load_settings
from tracekit.trace.folder import walk
from tracekit.trace.source import open_source
from tracekit.tui.model.stops import ScanWithStops


@dataclass(frozen=True)
class Workspace:
    folder: Path
    only: list[Path] | None = None  # files from elsewhere, in place of the folder's
    key: str | None = None
    reducer: UserReducer | None = None
    follow: bool = False
    settings: Settings = field(default_factory=load_settings)

    def scan(self, path: Path) -> ScanWithStops:
        source = open_source(path, self.key, unseal=True)
        return ScanWithStops(
            Feed(source, self.follow and source.is_trace), self.settings, self.reducer
        )

    def files(self) -> list[Path]:
        """Where to look for a trace by its id."""
        if self.only is None:
            return list(walk(self.folder))
        beside = {path.parent: None for path in self.only}
        siblings = (path for folder in beside for path in sorted(folder.glob("*.jsonl")))
        return [*self.only, *siblings, *walk(self.folder)]
