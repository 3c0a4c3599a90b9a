"""Which files `tracekit prune` may delete."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.trace.folder import walk
from tracekit.trace.source import open_source


def expired(folder: Path, cutoff: float) -> Iterator[Path]:
    """Traces that tracekit wrote, last active before `cutoff`. Never a log, and never a link."""
    for path in walk(folder):
        try:
            if not path.is_symlink() and _is_older(path, cutoff):
                yield path
        except (TracekitError, OSError):
            continue


def _is_older(path: Path, cutoff: float) -> bool:
    source = open_source(path)
    if not source.is_trace:
        return False
    if path.stat().st_mtime < cutoff:
        return True
    # Copying a file renews its time, and must not renew the life of the call in it.
    if source.header.started_at is None:
        return False
    started = datetime.fromisoformat(source.header.started_at).timestamp()
    if started >= cutoff:
        return False
    reader = source.reader()
    times = (event.t_ms or 0 for batch in reader.events() for event in batch)
    ended = started + max(times, default=0) / 1000
    return reader.finished and ended < cutoff
