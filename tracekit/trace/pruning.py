"""Which files `tracekit prune` may delete."""

from datetime import datetime
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.trace import conversation
from tracekit.trace.source import Source, open_source


def may_prune(path: Path, cutoff: float | None) -> bool:
    """Whether tracekit wrote it, and it was last active before `cutoff`. Never a log or a link."""
    try:
        if path.is_symlink() or not (source := open_source(path)).is_trace:
            return False
        return cutoff is None or _is_older(source, cutoff)
    except (TracekitError, OSError):
        return False


def _is_older(source: Source, cutoff: float) -> bool:
    if all(file.stat().st_mtime < cutoff for file in conversation.files(source.path)):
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
