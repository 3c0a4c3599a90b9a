"""The traces that a command works on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING

from tracekit.bucket import ids, layout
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

_NOT_KEPT = " (of a call that `ship` sampled out, there are only rows)"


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
            place = Bucket(place.url, self.filters.window)
        return replace(self, place=place, only=None)

    def connect(
        self, progress: Progress, run: "Runner | None" = None, kept_only: bool = False
    ) -> "DuckDBPyConnection":
        """The index, up to date, with the rows of these calls alone."""
        from tracekit.index.connection import open_index
        from tracekit.index.refresh import on_this_machine
        from tracekit.query.matching import matching

        choose = partial(matching, self.filters, kept_only, progress) if self.filters else None
        how = progress, run or on_this_machine, self.only, choose, self.filters.window
        return open_index(self.place, *how)

    def paths(self, progress: Progress) -> list[str]:
        """The path or URL of each conversation that has a trace. It downloads none needlessly."""
        if not self.filters and not isinstance(self.place, Bucket):
            return list(map(str, folder.walk(self.place) if self.only is None else self.only))
        passing = None
        if self.filters:
            with self.connect(progress, kept_only=True) as db:
                passing = {
                    path for (path,) in db.sql("SELECT path FROM sessions WHERE kept").fetchall()
                }
        listed = listing.of(self.place, self.only)
        paths = (listed.prefix + item.file for item in listed.items.values())
        return [path for path in paths if passing is None or listing.trace_name(path) in passing]

    def files(self, progress: Progress) -> list[Path]:
        """The first file of each conversation, downloaded if need be."""
        paths = self.paths(progress)
        if self.bucket is None:
            return list(map(Path, paths))
        files, refused = _downloaded(self.bucket, paths, progress)
        for url, why in refused.items():
            progress.skipped(url, why)
        return [file for url, file in zip(paths, files, strict=True) if url not in refused]

    def local(self, paths: Iterable[str], progress: Progress | None = None) -> list[Path]:
        """The files for some values of the index's `path` column, downloaded if need be."""
        if self.bucket is None:
            return list(map(Path, paths))
        if not self.bucket.is_listed:
            return list(map(_fetched, paths))
        files, refused = _downloaded(self.bucket, paths, progress or Progress())
        for url, why in refused.items():
            raise TracekitError(f"{url}: {why}")
        return files

    def resolve(self, given: str, progress: Progress) -> list[Path]:
        """The files that a PATH means: a file, a folder, a URL, or a prefix of a trace's id."""
        if url := bucket_url(given):
            if not layout.is_trace(url):
                return Selection(Bucket(url, self.filters.window)).files(progress)
            return [_fetched(url)]
        if not isinstance(bucket := self.place, Bucket) or lexists(given):
            return folder.resolve(given, self.folder)
        keys = ids.look_up(bucket.store, given)
        if len(keys) == 1 and (file := bucket.fetch(keys[0])):
            return [file]
        if len(keys) < 2:  # an earlier release's traces have no pointers
            progress.note(f"{given} is not among the known ids, so all of {bucket} is listed")
            known = {key: layout.trace_id(key) for key in listing.of_bucket(bucket).items}
            keys = [key for key, one in known.items() if one == given]
            keys = keys or [key for key, one in known.items() if one.startswith(given)]
        if not keys:
            raise TracekitError(
                f"{given}: no such file, and no such trace id in {bucket}{_NOT_KEPT}"
            )
        if len(keys) > 1:
            raise TracekitError(f"{given}: {len(keys)} trace ids start with this; give more of it")
        return Selection(bucket).local([bucket.prefix + keys[0]], progress)

    def one(self, given: str) -> Path:
        """For a command that takes a single trace."""
        paths = self.resolve(given, Progress())
        if len(paths) != 1:
            raise TracekitError(f"{given}: expected one trace, and found {len(paths)}")
        return paths[0]


def _fetched(url: str) -> Path:
    """With no listing, and into the same cache as the whole bucket."""
    depth = 2 if layout.is_shipped(url) and url.count("/") > 3 else 1
    root = url.rsplit("/", depth)[0]
    if (file := Bucket(root).fetch(url.removeprefix(f"{root}/"))) is None:
        raise TracekitError(f"{url}: no such trace{_NOT_KEPT}")
    return file


def _downloaded(
    bucket: Bucket, urls: Iterable[str], progress: Progress
) -> tuple[list[Path], dict[str, str]]:
    """Also the store's reason for each URL that it refused."""
    listed, items = listing.of_bucket(bucket), {}
    for url in (urls := list(urls)):
        if (item := listed.items.get(url.removeprefix(listed.prefix))) is None:
            raise TracekitError(f"{url}: no such trace{_NOT_KEPT}")
        items[url] = item
    objects = (one for item in items.values() for one in item.objects)
    denied = bucket.download(objects, progress=progress.downloaded)
    refused = {url: denied[key] for url in urls for key in items[url].files if key in denied}
    return [bucket.folder / items[url].file for url in urls], refused
