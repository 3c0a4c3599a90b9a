"""Reads a bucket through a copy on this machine, so that each object is downloaded once.

Traces are private data. Only the user can open the copy. Each listing removes from it what has gone
from the bucket, and after an erasure anywhere, whatever it cannot vouch for.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeVar

from tracekit.bucket import ids, layout, room
from tracekit.bucket.erasures import Erasures
from tracekit.bucket.layout import Window
from tracekit.bucket.objects import (
    CloudStore,
    Denied,
    FolderStore,
    Object,
    ObjectStore,
    bucket_url,
    identity,
    read_if_there,
    write_private,
)
from tracekit.settings import StrPath, trace_dir
from tracekit.trace.importers.registry import looks_readable

INDEX = ".tracekit-index"  # in a folder of traces
SHIPPED = "shipped"  # in that, if `ship` has filled the folder
_REQUESTS_AT_ONCE = 16
_PAGE = 1000

_T = TypeVar("_T")
_R = TypeVar("_R")


class Bucket:
    """The calls under a URL, or in a folder that `ship` has filled, whose traces are read in place.

    What lies outside `window` is neither listed nor changed.
    """

    def __init__(self, where: str | Path, window: Window = Window()) -> None:  # noqa: B008
        self.where, self.url, self.window = where, str(where), window
        self.prefix = f"{where}/" if isinstance(where, str) else str(where / "x")[:-1]

    def __str__(self) -> str:
        return self.url

    @cached_property
    def store(self) -> ObjectStore:
        return CloudStore(self.where) if isinstance(self.where, str) else FolderStore(self.where)

    @cached_property
    def erasures(self) -> Erasures:
        """Those of the days that have been listed."""
        return Erasures(self.store)

    @cached_property
    def cache(self) -> Path:
        where = self.where
        if isinstance(where, Path) and os.access(_nearest(where / INDEX), os.W_OK):
            (where / INDEX).mkdir(mode=0o700, exist_ok=True)
            write_private(where / INDEX / ".gitignore", b"*\n")
            path = where.resolve() / INDEX / SHIPPED / "copy"
        else:
            path = room.buckets() / identity(
                where if isinstance(where, str) else self.store.identity
            )
        room.enter(path.parent)
        for folder in (path, path / "traces", path / "rows"):
            folder.mkdir(mode=0o700, exist_ok=True)
        return path

    @property
    def folder(self) -> Path:
        """Where the objects are on this machine, once downloaded, each under its key."""
        return self.where if isinstance(self.where, Path) else self.cache / "traces"

    @property
    def index(self) -> Path:
        return self.cache / "index"

    @cached_property
    def stored(self) -> dict[str, Object]:
        """By key, in order: all that is ours, as it was when first asked for."""
        began, erasure = time.time(), self._unheeded_erasure()
        folders, listed = self.store.top()
        folders = [one for one in folders if one != layout.IDS and self.window.may_hold(one)]
        listed += chain.from_iterable(at_once(self._under, folders))
        stored = {one.key: one for one in sorted(listed) if self._is_ours(one.key)}
        self._remove_copies(
            lambda key: key not in stored and bool(erasure or self.window.may_hold(key)), began
        )
        self._heed(erasure)
        in_use = {layout.folder_of(key) for key in stored if not layout.is_marker(key)}
        markers = [
            key for key in filter(layout.is_marker, stored) if layout.folder_of(key) in in_use
        ]
        for key, data in zip(markers, at_once(self.store.read, markers), strict=True):
            self.erasures.take(key, data or b"")
        return stored

    @cached_property
    def objects(self) -> dict[str, Object]:
        """The traces among them, less any that a marker says are erased."""
        stored, has = self.stored.items(), self.erasures.has
        return {key: one for key, one in stored if _is_call(key) and not has(*layout.call_of(key))}

    @property
    def erased(self) -> list[str]:
        """Those others."""
        return [key for key in self.stored if key not in self.objects and _is_call(key)]

    @property
    def is_listed(self) -> bool:
        return "stored" in vars(self)

    @property
    def row_files(self) -> list[Object]:
        stored = self.stored.values()
        return [one for one in stored if layout.is_rows(one.key) or layout.is_counts(one.key)]

    def list_again(self) -> None:
        for name in ("stored", "objects"):
            vars(self).pop(name, None)

    def download(
        self,
        objects: Iterable[Object],
        into: Path | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> dict[str, str]:
        """Gives the store's reason for each key that it refused."""
        if isinstance(self.where, Path):
            return {}
        folder, refused = into or self.folder, {}

        def fetch(one: Object) -> None:
            try:
                if (data := self.store.read(one.key)) is not None:  # else it was pruned just now
                    write_private(folder / one.key, data, time_ns=one.modified_ns)
            except Denied as error:
                refused[one.key] = str(error).removeprefix(f"{self.url}: ")

        missing = [one for one in objects if not _is_copy(folder / one.key, one)]
        for done, _ in enumerate(at_once(fetch, missing), 1):
            progress(done, len(missing))
        return refused

    def fetch(self, key: str) -> Path | None:
        """One call's files from `key` on, with no listing. Gives the first, if it is there."""
        if erasure := self._unheeded_erasure():
            self._remove_copies(lambda _: True, time.time())
            self._heed(erasure)
        folder, name = layout.call_of(key)
        self.erasures.catch_up(folder)
        if not self._is_ours(key) or self.erasures.has(folder, name):
            return None
        parts = dict(ids.parts_from(self.store, key))
        for part, data in parts.items():
            write_private(self.folder / part, data)
        return self.folder / key if parts else None

    def _under(self, folder: str) -> list[Object]:
        """One listing, which skips the hours outside the window once they have filled a page.

        Listing a day's hours at once would make MinIO walk the whole day for each of them.
        """
        found, listed, unwanted = [], self.store.under(folder), 0
        while one := next(listed, None):
            if self.window.may_hold(one.key):
                found.append(one)
            elif (unwanted := unwanted + 1) >= _PAGE and (after := self.window.skip_from(one.key)):
                listed, unwanted = self.store.under(folder, after), 0
        return found

    def _is_ours(self, key: str) -> bool:
        """A key becomes a path in the cache, so it may not lead out of it."""
        if "\\" in key or "//" in f"/{key}" or "/." in f"/{key}":
            return False
        kinds = layout.is_trace, layout.is_rows, layout.is_counts, layout.is_marker
        return any(is_kind(key) for is_kind in kinds) or (
            isinstance(self.where, Path) and looks_readable(self.where / key)
        )

    def _unheeded_erasure(self) -> bytes | None:
        latest = read_if_there(self.store, layout.LAST_ERASURE)
        return None if latest == self._heeded() else latest

    def _heeded(self) -> bytes | None:
        return FolderStore(self.cache).read(layout.LAST_ERASURE)

    def _heed(self, erasure: bytes | None) -> None:
        if erasure and erasure != self._heeded():
            made = (self.cache / name for name in room.INDEXES)
            for folder in (*made, *room.links_to(self.cache.parent, self.cache.name)):
                shutil.rmtree(folder, ignore_errors=True)
            write_private(self.cache / layout.LAST_ERASURE, erasure)

    def _remove_copies(self, gone: Callable[[str], bool], listed_at: float) -> None:
        """One that came after the listing is another command's, which has seen a newer one."""
        for top in (self.cache / "traces", self.cache / "rows"):
            for parent, _, names in os.walk(top):
                for name in names:
                    # A hidden file is the draft of a download, named after its object.
                    meant = name[1:].rpartition("-")[0] if name.startswith(".") else name
                    meant = meant.partition("+")[0] if top.name == "rows" else meant
                    if gone(f"{parent}/{meant}"[len(str(top)) + 1 :]):
                        with suppress(FileNotFoundError):
                            if (path := Path(parent, name)).stat().st_ctime <= listed_at:
                                path.unlink()


def at_once(request: Callable[[_T], _R], items: Sequence[_T]) -> Iterator[_R]:
    """The answers in order, with several requests under way at a time."""
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        yield from pool.map(request, items)
    finally:
        pool.shutdown(cancel_futures=True)


def place_of(given: StrPath | None) -> Path | Bucket:
    """What `--dir` means: a bucket or a folder, by default $TRACEKIT_DIR or ./traces."""
    url = bucket_url(given or os.environ.get("TRACEKIT_DIR"))
    return Bucket(url) if url else trace_dir(given)


def as_bucket(place: Path | Bucket, window: Window = Window()) -> Bucket | None:  # noqa: B008
    """None for a folder that has only traces, and nothing of `ship`'s."""
    if isinstance(place, Bucket):
        return place
    return Bucket(place, window) if layout.is_destination(place) else None


def _is_call(key: str) -> bool:
    return not (layout.is_rows(key) or layout.is_counts(key) or layout.is_marker(key))


def _nearest(path: Path) -> Path:
    return path if path.exists() else path.parent


def _is_copy(path: Path, one: Object) -> bool:
    with suppress(FileNotFoundError):
        room.touch(path)
        stat = path.stat()
        return (stat.st_size, stat.st_mtime_ns) == (one.size, one.modified_ns)
    return False
