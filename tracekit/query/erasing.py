"""What `tracekit prune` deletes: traces, and every row about them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tracekit.bucket import layout
from tracekit.bucket.cache import Bucket, as_bucket
from tracekit.bucket.objects import StoreError
from tracekit.index import listing, upkeep
from tracekit.index.connection import one_line_errors
from tracekit.index.progress import Progress
from tracekit.index.refresh import forget, on_this_machine
from tracekit.index.shipped import Shipped
from tracekit.query.selection import Selection
from tracekit.text import counted
from tracekit.trace import conversation
from tracekit.trace.pruning import may_prune

Call = tuple[str, str]  # its folder and its name

_LONGEST_CALL_S = 86_400
_ROUNDS = 8  # of looking again, while merges move the rows about
_NOT_OURS = "it passes the filters, but is a log or a link; delete it yourself"


class Doomed(NamedTuple):
    traces: list[str]  # paths or URLs
    bucket: Bucket | None = None  # None for a folder with nothing of `ship`'s in it
    calls: frozenset[Call] = frozenset()  # in a bucket: those, and the ones that have only rows


def prunable(traces: Selection, cutoff: float | None, progress: Progress) -> Doomed:
    """What passes the filters and, with a `cutoff`, is older than that."""
    if bucket := as_bucket(traces.place, traces.filters.window):
        return _in_bucket(traces, bucket, cutoff, progress)
    doomed = []
    for path in traces.paths(progress):
        if may_prune(Path(path), cutoff):
            doomed.append(path)
        elif cutoff is None:
            progress.skipped(path, _NOT_OURS)
    return Doomed(doomed)


def erase(traces: Selection, doomed: Doomed, progress: Progress) -> None:
    """What could not be truly removed is told to `progress`."""
    try:
        if doomed.bucket:
            _erase_shipped(doomed.bucket, doomed.calls, progress)
        else:
            for path in doomed.traces:
                for file in reversed(conversation.files(Path(path))):
                    file.unlink(missing_ok=True)
    finally:
        if isinstance(traces.place, Path):
            forget(traces.place)


def _in_bucket(
    traces: Selection, bucket: Bucket, cutoff: float | None, progress: Progress
) -> Doomed:
    calls: set[Call] = set()
    if traces.filters:
        with traces.connect(progress) as db:
            paths = db.execute("SELECT path FROM sessions").fetchall()
        calls = {layout.call_of(path.removeprefix(bucket.prefix)) for (path,) in paths}
    if cutoff is not None:
        old = _older(bucket, cutoff, progress)
        calls = calls & old if traces.filters else old
    items, kept = listing.of_bucket(bucket).items, []
    for key in [key for key in items if layout.call_of(key) in calls]:
        if not (ours := layout.is_shipped(key)):
            bucket.download(items[key].objects)
            ours = may_prune(bucket.folder / key, cutoff)
        if ours:
            kept.append(bucket.prefix + key)
        else:
            calls.discard(layout.call_of(key))
            if cutoff is None:
                progress.skipped(bucket.prefix + key, _NOT_OURS)
    return Doomed(kept, bucket, frozenset(calls))


def _older(bucket: Bucket, cutoff: float, progress: Progress) -> set[Call]:
    """By when they reached the store. A call's own date is from a pod, whose clock may be wrong."""
    with _rows_alone(bucket, progress) as shipped:
        arrivals = upkeep.arrivals(shipped, cutoff)
    of_traces: dict[Call, float] = defaultdict(float)
    for key, one in bucket.objects.items():
        call = layout.call_of(key)
        of_traces[call] = max(of_traces[call], one.modified_ns / 1e9)
    arrivals |= of_traces
    early = (
        layout.started_at(f"{layout.inside(*call)}.jsonl")
        for call, at in arrivals.items()
        if at >= cutoff
    )
    if spared := sum(bool(at and at.timestamp() < cutoff - _LONGEST_CALL_S) for at in early):
        progress.note(
            f"kept {counted(spared, 'call')} dated earlier than that but uploaded since; "
            "--until goes by the calls' own dates"
        )
    return {call for call, at in arrivals.items() if at < cutoff}


def _erase_shipped(bucket: Bucket, calls: frozenset[Call], progress: Progress) -> None:
    names = defaultdict(list)
    for folder, name in calls:
        names[folder].append(name)
    for folder in names:
        bucket.erasures.add(folder, names[folder])
    # Also with no calls, since an earlier erasure may have been stopped, and now hides its own.
    found, left, why = 0, 0, "they keep being written again"
    for _ in range(_ROUNDS):
        bucket.list_again()
        with _rows_alone(bucket, progress) as shipped:
            if not (left := upkeep.count_erased(shipped)):
                break
            found = max(found, left)
            bucket.erasures.tell_caches()
            try:
                upkeep.scrub(shipped, progress)
            except StoreError as error:
                if why == str(error):
                    break
                why = str(error)
    if left:
        progress.skipped(counted(left, "call"), f"hidden from tracekit, but not deleted: {why}")
    if found:
        _conclude(bucket, found, progress)


def _conclude(bucket: Bucket, calls: int, progress: Progress) -> None:
    if bucket.store.keeps_versions(layout.LAST_ERASURE):
        progress.skipped(
            f"the old versions of {counted(calls, 'call')}",
            "this bucket is versioned, so they remain until you delete its noncurrent versions",
        )
    elif bucket.url.startswith("gs://"):
        progress.note("Cloud Storage keeps deleted objects for 7 days, unless soft delete is off")
    bucket.erasures.tell_caches()
    bucket.list_again()
    with suppress(StoreError):
        bucket.stored  # noqa: B018 (which empties this machine's cache of them)


@contextmanager
def _rows_alone(bucket: Bucket, progress: Progress) -> Iterator[Shipped]:
    with ExitStack() as held, one_line_errors(bucket):
        shipped = Shipped(bucket, progress, on_this_machine, held, traces="none")
        with shipped.db:
            yield shipped
