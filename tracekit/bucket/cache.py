"""Reads a bucket through a copy on this machine, so that each object is downloaded once.

Traces are private data. Only the user can open the copy, and each listing removes from it what has
gone from the bucket.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import platformdirs

from tracekit.bucket import layout
from tracekit.bucket.layout import Days
from tracekit.bucket.objects import (
    CloudStore,
    Object,
    bucket_url,
    identity,
    write_private,
)
from tracekit.settings import StrPath, trace_dir

_REQUESTS_AT_ONCE = 16


class Bucket:
    """The traces under a URL. Days outside `days` are neither listed nor changed."""

    def __init__(self, url: str, days: Days = Days()) -> None:  # noqa: B008 (it is immutable)
        self.url, self.days = url, days

    def __str__(self) -> str:
        return self.url

    @cached_property
    def store(self) -> CloudStore:
        return CloudStore(self.url)

    @cached_property
    def cache(self) -> Path:
        buckets = platformdirs.user_cache_path("tracekit") / "buckets"
        path = buckets / identity(self.url)
        for folder in (buckets, path, path / "traces"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    @property
    def folder(self) -> Path:
        """The downloaded objects, each under its key."""
        return self.cache / "traces"

    @property
    def index(self) -> Path:
        return self.cache / "index"

    @cached_property
    def objects(self) -> dict[str, Object]:
        """By key, in order: the traces and the counts, as they were when first asked for."""
        began, (folders, listed) = time.time(), self.store.top()
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            for found in pool.map(self.store.under, filter(self.days.may_hold, folders)):
                listed += found
        objects = {one.key: one for one in sorted(listed) if _is_readable(one.key)}
        self._remove_copies(lambda key: self.days.may_hold(key) and key not in objects, began)
        return objects

    def download(
        self,
        objects: Iterable[Object],
        into: Path | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        folder = into or self.folder

        def fetch(one: Object) -> None:
            if (data := self.store.read(one.key)) is not None:  # else it was pruned just now
                write_private(folder / one.key, data, time_ns=one.modified_ns)

        missing = [one for one in objects if not _is_copy(folder / one.key, one)]
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            for done, _ in enumerate(pool.map(fetch, missing), 1):
                progress(done, len(missing))
        finally:
            pool.shutdown(cancel_futures=True)

    def delete(self, keys: Sequence[str]) -> None:
        """From the bucket, and from the copy."""
        for key in keys:
            (self.folder / key).unlink(missing_ok=True)
        if keys:
            self.store.delete(keys)
        for key in keys:
            self.objects.pop(key, None)

    def _remove_copies(self, gone: Callable[[str], bool], listed_at: float) -> None:
        """One that came after the listing is another command's, which has seen a newer one."""
        start = len(str(self.folder)) + 1
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [
                name for name in folders if _is_visible(name) and self.days.may_hold(name)
            ]
            for name in names:
                # A hidden file is the draft of a download, named after its object.
                meant = name if _is_visible(name) else name[1:].rpartition("-")[0]
                if gone(f"{parent}/{meant}"[start:]):
                    with suppress(FileNotFoundError):
                        if (path := Path(parent, name)).stat().st_ctime <= listed_at:
                            path.unlink()


def place_of(given: StrPath | None) -> Path | Bucket:
    """What `--dir` means: a bucket or a folder, by default $TRACEKIT_DIR or ./traces."""
    url = bucket_url(given or os.environ.get("TRACEKIT_DIR"))
    return Bucket(url) if url else trace_dir(given)


def _is_visible(name: str) -> bool:
    return name[:1] not in ("", ".") and "\\" not in name


def _is_readable(key: str) -> bool:
    """A key becomes a path in the cache, so it may not lead out of it."""
    visible = all(map(_is_visible, key.split("/")))
    return visible and (layout.is_trace(key) or layout.is_counts(key))


def _is_copy(path: Path, one: Object) -> bool:
    with suppress(FileNotFoundError):
        stat = path.stat()
        return (stat.st_size, stat.st_mtime_ns) == (one.size, one.modified_ns)
    return False
