"""What `tracekit prune` deletes: traces, counts of sampled-out calls, and every row about them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tracekit.bucket import layout
from tracekit.bucket.objects import write_private
from tracekit.errors import TracekitError
from tracekit.index import listing
from tracekit.index.progress import Progress
from tracekit.index.refresh import forget
from tracekit.protocol.shape import Json
from tracekit.query.selection import Selection
from tracekit.trace import conversation
from tracekit.trace.pruning import may_prune

_LONGEST_CALL_S = 86_400


class Doomed(NamedTuple):
    traces: list[str]  # paths or URLs
    counts: dict[str, set[str]]  # the ids of sampled-out calls, by the file that counts them


def prunable(traces: Selection, cutoff: float | None, progress: Progress) -> Doomed:
    """What passes the filters and, with a `cutoff`, ended before it."""
    paths = traces.paths(progress)
    sure: set[str] = set()
    if traces.bucket:
        # A shipped trace's name says when it began, so that few have to be downloaded to tell.
        starts = {path: at.timestamp() for path in paths if (at := layout.started_at(path))}
        if cutoff is not None:
            paths = [path for path in paths if starts.get(path, 0) < cutoff]
        sure = {path for path, at in starts.items() if not cutoff or at < cutoff - _LONGEST_CALL_S}
    unsure = [path for path in paths if path not in sure]
    files = zip(unsure, traces.local(unsure, progress), strict=True)
    sure |= {path for path, file in files if may_prune(file, cutoff)}
    if traces.filters and cutoff is None:
        for path in (path for path in paths if path not in sure):
            progress.skipped(
                path, "it passes the filters, but is a log or a link; delete it yourself"
            )
    return Doomed([path for path in paths if path in sure], _counts(traces, cutoff))


def erase(traces: Selection, doomed: Doomed) -> None:
    bucket = traces.bucket
    try:
        if bucket:
            listed = listing.of_bucket(bucket)
            items = (listed.items[url.removeprefix(listed.prefix)] for url in doomed.traces)
            bucket.delete([one.key for item in items for one in item.objects])
        else:
            for path in doomed.traces:
                for file in reversed(conversation.files(Path(path))):
                    file.unlink(missing_ok=True)
        for path, calls in _counted(traces, list(doomed.counts)):
            left = [call for call in calls if call["trace_id"] not in doomed.counts[path]]
            _replace_counts(traces, path, left)
    finally:
        forget(traces.place)


def _counts(traces: Selection, cutoff: float | None) -> dict[str, set[str]]:
    """It reads the files, since the index shows one record of a call that was counted twice."""
    listed = listing.of(traces.place, None)
    paths = [listed.prefix + name for name in listed.items if layout.is_counts(name)]
    passing = None
    if paths and traces.filters:
        with traces.connect(Progress()) as db:
            query = "SELECT trace_id FROM sampled_out() UNION SELECT trace_id FROM sessions"
            passing = {conversation.name_of(f"{one}.jsonl") for (one,) in db.sql(query).fetchall()}
    found = defaultdict(set)
    for path, calls in _counted(traces, paths):
        for call in calls:
            if (passing is None or call["trace_id"] in passing) and _ended_before(call, cutoff):
                found[path].add(call["trace_id"])
    return found


def _counted(traces: Selection, paths: list[str]) -> Iterator[tuple[str, list[Json]]]:
    for path, file in zip(paths, traces.local(paths), strict=True):
        with suppress(TracekitError, FileNotFoundError):  # the index names a damaged one
            yield path, layout.unpack_counts(file.read_bytes())


def _ended_before(call: Json, cutoff: float | None) -> bool:
    if cutoff is None or not call.get("started_at"):
        return cutoff is None
    began = datetime.fromisoformat(call["started_at"]).timestamp()
    return bool(began + (call.get("duration_ms") or 0) / 1000 < cutoff)


def _replace_counts(traces: Selection, path: str, calls: list[Json]) -> None:
    """The new file is there before the old one goes, so that a kill loses no count."""
    name, data = layout.pack_counts(calls)
    if bucket := traces.bucket:
        key = path.removeprefix(f"{bucket.url}/")
        if calls:
            bucket.store.write("".join(key.rpartition("/")[:2]) + name, data)
        bucket.delete([key])
    else:
        if calls:
            write_private(Path(path).with_name(name), data, sync=True)
        Path(path).unlink(missing_ok=True)
