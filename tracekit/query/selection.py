"""The traces that a command works on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING

from tracekit.bucket import layout
from tracekit.bucket.cache import Bucket
from tracekit.bucket.objects import bucket_url
from tracekit.errors import TracekitError
from tracekit.index import listing
from tracekit.index.progress import Progress
from tracekit.query.filters import Filters
from tracekit.trace import folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from tracekit.index.refresh import Runner


@dataclass(frozen=True)
class Selection:
    """Those of a folder or a bucket, or else `only` some files, that pass the filters."""

    place: Path | Bucket
    filters: Filters = field(default_factory=Filters)
    only: list[Path] | None = None

    @property
    def folder(self) -> Path:
        """Where the files are on this machine. For a bucket, it has those downloaded so far."""
        return self.place.folder if isinstance(self.place, Bucket) else self.place

    @property
    def bucket(self) -> Bucket | None:
        return self.place if isinstance(self.place, Bucket) and self.only is None else None

    def at(self, place: Path | Bucket) -> "Selection":
        if isinstance(place, Bucket):
            place = Bucket(place.url, self.filters.days)
        return replace(self, place=place, only=None)

    def connect(self, progress: Progress, run: "Runner | None" = None) -> "DuckDBPyConnection":
        """The index, up to date, with the rows of these traces alone."""
        from tracekit.index.connection import open_index
        from tracekit.index.refresh import on_this_machine
        from tracekit.query.matching import matching

        choose = partial(matching, self.filters, progress) if self.filters else None
        return open_index(self.place, progress, run or on_this_machine, self.only, choose)

    def paths(self, progress: Progress) -> list[str]:
        """Each conversation's path or URL. Nothing is downloaded unless a filter needs it."""
        if not self.filters and not isinstance(self.place, Bucket):
            return list(map(str, folder.walk(self.place) if self.only is None else self.only))
        listed = listing.of(self.place, self.only)
        paths = [
            listed.prefix + item.file
            for item in listed.items.values()
            if not layout.is_counts(item.file)
        ]
        if not self.filters:
            return paths
        with self.connect(progress) as db:
            passing = {path for (path,) in db.execute("SELECT path FROM sessions").fetchall()}
        return [path for path in paths if listing.trace_name(path) in passing]

    def files(self, progress: Progress) -> list[Path]:
        """The first file of each conversation, downloaded if need be."""
        return self.local(self.paths(progress), progress)

    def local(self, paths: Iterable[str], progress: Progress | None = None) -> list[Path]:
        """The files for some values of the index's `path` column, downloaded if need be."""
        if self.bucket is None:
            return list(map(Path, paths))
        return _downloaded(self.bucket, paths, progress or Progress())

    def resolve(self, given: str, progress: Progress) -> list[Path]:
        """The files that a PATH means: a file, a folder, a URL, or a prefix of a trace's id."""
        if url := bucket_url(given):
            if not layout.is_trace(url):
                return Selection(Bucket(url, self.filters.days)).files(progress)
            return _downloaded(_bucket_of(url), [url], progress)
        if not isinstance(self.place, Bucket) or lexists(given):
            return folder.resolve(given, self.folder)
        ids = {url: layout.trace_id(url) for url in Selection(self.place).paths(progress)}
        urls = [url for url, one in ids.items() if one == given]
        urls = urls or [url for url, one in ids.items() if one.startswith(given)]
        if not urls:
            raise TracekitError(f"{given}: no such file, and no such trace id in {self.place}")
        if len(urls) > 1:
            raise TracekitError(f"{given}: {len(urls)} trace ids start with this; give more of it")
        return _downloaded(self.place, urls, progress)

    def one(self, given: str) -> Path:
        """For a command that takes a single trace."""
        paths = self.resolve(given, Progress())
        if len(paths) != 1:
            raise TracekitError(f"{given}: expected one trace, and found {len(paths)}")
        return paths[0]


def _bucket_of(url: str) -> Bucket:
    """The least that must be listed to find this trace, with the same cache as the whole."""
    parent, began = url.rpartition("/")[0], layout.started_at(url)
    if began is None or parent.count("/") < 3:
        return Bucket(parent)
    return Bucket(parent.rpartition("/")[0], layout.Days(began.date(), began.date()))


def _downloaded(bucket: Bucket, urls: Iterable[str], progress: Progress) -> list[Path]:
    listed, items = listing.of_bucket(bucket), []
    for url in urls:
        if (item := listed.items.get(url.removeprefix(listed.prefix))) is None:
            raise TracekitError(f"{url}: no such trace")
        items.append(item)
    bucket.download((one for item in items for one in item.objects), progress=progress.downloaded)
    return [bucket.folder / item.file for item in items]
