"""What `tracekit index` and `prune` do to a bucket's files."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tracekit.bucket import ids, layout
from tracekit.bucket.cache import at_once
from tracekit.bucket.objects import Denied, Object
from tracekit.index import database, row_files
from tracekit.index.merging import Merger, not_erased
from tracekit.index.progress import Progress
from tracekit.index.row_files import Vanished
from tracekit.index.shipped import MADE_HERE, Shipped

MERGED_SIZE = 32 << 20
_RECORDS_PER_FILE = 8192


class Done(NamedTuple):
    stored: int  # calls whose rows were stored
    merged: int  # files that were replaced


def maintain(shipped: Shipped, progress: Progress) -> Done:
    """With only the right to read, the records that were made stay on this machine."""
    try:
        stored = publish(shipped, progress)
        if count_erased(shipped):
            scrub(shipped, progress)
        return Done(stored, merge(shipped, progress))
    except Denied as error:
        progress.note(f"the rows in the bucket were not remade or merged: {error}")
        return Done(0, 0)


def publish(shipped: Shipped, progress: Progress) -> int:
    """Stores the records that were made here, so that nobody reads those traces again."""
    bucket, db = shipped.bucket, shipped.db
    if (made := shipped.made_here()) is None:
        return 0
    keys = [key for (key,) in db.execute(f"SELECT path FROM ({made}) ORDER BY ALL").fetchall()]
    by_folder = defaultdict(list)
    for key in filter(layout.is_shipped, keys):
        by_folder[layout.folder_of(key)].append(key)
    stored = f"FROM shipped.records WHERE generation < {MADE_HERE}"
    [(generation,)] = db.execute(f"SELECT coalesce(max(generation), 0) + 1 {stored}").fetchall()
    merger = Merger(bucket.store, bucket.erasures, progress)
    with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
        for folder, keys in by_folder.items():
            for start in range(0, len(keys), _RECORDS_PER_FILE):
                some = keys[start : start + _RECORDS_PER_FILE]
                query = f"""
                    SELECT {database.names(row_files.COLUMNS)}
                    FROM (SELECT * REPLACE ({generation}::BIGINT AS generation) FROM ({made}))
                    WHERE path IN {database.one_of(some)}
                        AND {not_erased(bucket.erasures.digests(folder))}
                """
                if isinstance(bucket.where, str) and "/" not in folder:
                    list(at_once(lambda key: ids.publish(bucket.store, key), some))
                if row_files.write(db, query, path := Path(scratch, "rows")):
                    merger.add(folder, path)
    return sum(map(len, by_folder.values()))


def merge(shipped: Shipped, progress: Progress) -> int:
    """Gives how many files were replaced."""
    bucket = shipped.bucket
    bucket.list_again()
    merger, merged = Merger(bucket.store, bucket.erasures, progress), 0
    folders = _by_folder(bucket.row_files)
    for done, (folder, objects) in enumerate(folders.items(), 1):
        merged += merger.merge(folder, objects, MERGED_SIZE)
        progress.merged(done, len(folders))
    return merged


def arrivals(shipped: Shipped, before: float) -> dict[tuple[str, str], float]:
    """When the last record of each call reached the store, if that or its start is `before`."""
    files = ", ".join(
        f"({database.literal(file.path.name)}, {one.modified_ns / 1e9})"
        for file in shipped.files
        for one in file.objects[:1]
    )
    query = f"""
        SELECT rtrim(folder, '/'), "call", max(coalesce(stored_at, modified)) AS arrived
        FROM shipped.records JOIN (VALUES {files}) files(file, modified) USING (file)
        WHERE NOT {shipped.erased()} GROUP BY folder, "call"
        HAVING least(arrived, epoch(min(started_at))) < {before}
    """
    rows = shipped.db.execute(query).fetchall() if files else []
    return {(folder, name): arrived for folder, name, arrived in rows}


def count_erased(shipped: Shipped) -> int:
    """The calls that a marker names, and of which something is still stored."""
    query = f'SELECT DISTINCT folder || "call" FROM shipped.records WHERE {shipped.erased()}'
    calls = {call for (call,) in shipped.db.execute(query).fetchall()}
    return len(calls | {layout.inside(*layout.call_of(key)) for key in shipped.bucket.erased})


def scrub(shipped: Shipped, progress: Progress) -> None:
    """Removes that, but for what is merged meanwhile."""
    bucket = shipped.bucket
    query = f"SELECT DISTINCT file FROM shipped.records WHERE {shipped.erased()}"
    names = {name for (name,) in shipped.db.execute(query).fetchall()}
    files = (one for file in shipped.files if file.path.name in names for one in file.objects)
    merger = Merger(bucket.store, bucket.erasures, progress)
    try:
        if traces := bucket.erased:
            bucket.store.delete(sorted(set(map(ids.pointer_to, filter(layout.is_shipped, traces)))))
            bucket.store.delete(traces)
    finally:
        for folder, objects in _by_folder(files).items():
            with suppress(Vanished):
                merger.rewrite_all(folder, objects, MERGED_SIZE)


def _by_folder(objects: Iterable[Object]) -> dict[str, list[Object]]:
    found = defaultdict(list)
    for one in objects:
        found[layout.folder_of(one.key)].append(one)
    return found
