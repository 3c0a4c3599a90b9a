"""Brings a store up to date. A trace that changed in any way is read again from its start."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing
from itertools import starmap
from pathlib import Path
from typing import TypeAlias

from tracekit import workers
from tracekit.analysis.run import validate
from tracekit.bucket.cache import SHIPPED
from tracekit.index import records
from tracekit.index.listing import Item, Listing, Stamp, of_folder, weight
from tracekit.index.part import Built, Job, build
from tracekit.index.progress import Progress
from tracekit.index.store import FOLDER, Part, Snapshot, Store
from tracekit.settings import load_settings
from tracekit.trace import keys

Runner: TypeAlias = Callable[[list[Job]], Generator[Built, None, None]]

# Bytes of trace in one job. A small job is not worth a process; a large part is slow to rewrite.
SMALLEST_JOB = 4 << 20
LARGEST_JOB = 32 << 20
_JOBS_PER_CORE = 4
_LOOSE_PARTS = 8  # how many small parts may gather before they are merged
_SAVE_EVERY_S = 1.0


def refresh(
    store: Store,
    listing: Listing,
    progress: Progress,
    run: Runner,
    only: Collection[str] | None = None,
    as_records: bool = False,
) -> Snapshot:
    """Make a locked store agree with the listing. With `only`, no other item is added."""
    settings = load_settings()
    validate(settings)
    key_id = keys.key_id(keys.ensure_key("digest"))
    # The folder counts because a log's trace id comes from its path.
    made_with = ascii((records.made_with(settings), key_id, listing.folder))
    old, names = store.current(), listing.items if only is None else only
    snapshot = store.still_true(old, listing) if old.made_with == made_with else Snapshot(made_with)
    known = snapshot.traces().keys() | snapshot.skipped.keys()
    wanted = [listing.items[name] for name in names if name not in known]
    if wanted:
        store.drafts.mkdir(mode=0o700, exist_ok=True)
        jobs = [
            Job(listing.folder, batch, store.drafts, settings, key_id, listing.url, as_records)
            for batch in _batches(wanted)
        ]
        done, saved = 0, time.monotonic()
        progress.indexed(done, len(wanted))
        with closing(run(jobs)) as results:
            for built in results:
                _add(store, snapshot, built, listing.items)
                done += len(built.traces) + len(built.skipped)
                progress.indexed(done, len(wanted))
                if time.monotonic() - saved > _SAVE_EVERY_S:  # a kill then loses little work
                    store.publish(snapshot)
                    saved = time.monotonic()
    if snapshot != old:
        _compact(store, snapshot)
        store.publish(snapshot)
    for name, (_, why) in sorted(snapshot.skipped.items()):
        if name in names:
            progress.skipped(listing.prefix + name, why)
    return snapshot


def on_this_machine(jobs: list[Job]) -> Generator[Built, None, None]:
    return workers.run(build, jobs)


def forget(folder: Path) -> None:
    """Remove the rows of every trace that is no longer there, however and whenever it went.

    Any folder above or below may have been queried, so each of them may have an index.
    """
    below = [Path(parent) for parent, folders, _ in os.walk(folder) if FOLDER in folders]
    above = {*folder.resolve().parents, *folder.absolute().parents}
    # One further up may be another user's.
    for one in below + [one for one in above if os.access(one / FOLDER, os.W_OK)]:
        shutil.rmtree(one / FOLDER / SHIPPED, ignore_errors=True)
        store = Store(one / FOLDER)
        with store.locked():
            store.forget(of_folder(one))


def _batches(items: list[Item]) -> Iterator[tuple[Item, ...]]:
    weights = [weight(item.file, item.stamp) for item in items]
    limit = SMALLEST_JOB
    if sum(weights) > limit:
        limit = min(LARGEST_JOB, max(limit, sum(weights) // (workers.cores() * _JOBS_PER_CORE)))
    start, size = 0, 0
    for end, more in enumerate(weights, 1):
        size += more
        if size >= limit or end == len(items):
            yield tuple(items[start:end])
            start, size = end, 0


def _add(store: Store, snapshot: Snapshot, built: Built, files: Mapping[str, Item]) -> None:
    # The stamps are from before the reading, so a trace that grew meanwhile is read again.
    def stamp(name: str) -> Stamp:
        return files[name].stamp[:1] if name in built.unsettled else files[name].stamp

    if built.traces:
        snapshot.parts.append(store.adopt(built.draft, {one: stamp(one) for one in built.traces}))
    snapshot.skipped |= {name: (stamp(name), why) for name, why in built.skipped.items()}


def _compact(store: Store, snapshot: Snapshot) -> None:
    def is_small(part: Part) -> bool:
        return sum(starmap(weight, part.traces.items())) < SMALLEST_JOB

    small = list(filter(is_small, snapshot.parts))
    if len(small) > _LOOSE_PARTS and (merged := store.rewrite(small, lambda _: True)):
        snapshot.parts = [part for part in snapshot.parts if not is_small(part)] + merged
