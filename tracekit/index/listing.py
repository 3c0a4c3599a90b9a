"""What an index is made from: the files of a folder or the objects of a bucket."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tracekit.bucket import layout
from tracekit.bucket.cache import Bucket
from tracekit.bucket.objects import Object
from tracekit.settings import StrPath
from tracekit.trace import conversation
from tracekit.trace.importers.registry import looks_readable

Stamp: TypeAlias = list[int]  # the size, then times that change when the content does

_COMPRESSION = 6  # about how many times larger a trace is than its compressed file


class Item(NamedTuple):
    """A conversation, in one file or several."""

    files: list[str]  # relative to the folder
    stamp: Stamp
    objects: tuple[Object, ...] = ()  # in a bucket

    @property
    def file(self) -> str:
        return self.files[0]


@dataclass(frozen=True)
class Listing:
    folder: Path  # where the files are, or are downloaded to
    prefix: str  # what goes before an item's name when it is shown
    items: Mapping[str, Item]
    url: str | None = None
    covers: Callable[[str], bool] = lambda name: True  # else nothing is known about that name

    def still_has(self, name: str, stamp: Stamp) -> bool:
        item = self.items.get(name)
        return item.stamp == stamp if item else not self.covers(name)


def trace_name(file: StrPath) -> str:
    """A file's name as text that JSON and DuckDB can hold."""
    return os.fsencode(file).decode(errors="backslashreplace")


def weight(name: str, stamp: Stamp) -> int:
    """About how many bytes of text there are to read."""
    return stamp[0] * (_COMPRESSION if name.endswith((".zst", ".gz")) else 1)


def of(place: Path | Bucket, only: list[Path] | None) -> Listing:
    if only is not None:
        return of_files(only)
    return of_bucket(place) if isinstance(place, Bucket) else of_folder(place)


def of_folder(folder: Path) -> Listing:
    top, items = os.path.join(folder, ""), {}  # noqa: PTH118 (Path is too slow for each file)
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        inside = os.path.join(parent, "")[len(top) :]  # noqa: PTH118
        for files in _conversations(
            parent, (name for name in sorted(names) if _is_indexed(parent, name))
        ):
            if stamp := stamp_of(top + inside + file for file in files):
                items[trace_name(inside + files[0])] = Item([inside + one for one in files], stamp)
    return Listing(folder.resolve(), str(folder / "x")[:-1], items)


def of_files(paths: Iterable[Path]) -> Listing:
    stamps = {str(path): stamp_of(map(str, conversation.files(path))) for path in paths}
    items = {trace_name(file): Item([file], stamp) for file, stamp in stamps.items() if stamp}
    return Listing(Path().resolve(), "", items)


def of_bucket(bucket: Bucket) -> Listing:
    url = bucket.url if isinstance(bucket.where, str) else None
    items = _Stored(bucket.objects)
    return Listing(bucket.folder.resolve(), bucket.prefix, items, url, bucket.window.may_hold)


class _Stored(Mapping[str, Item]):
    """A bucket's conversations, by their first keys. Of millions, few are ever looked at."""

    def __init__(self, objects: Mapping[str, Object]) -> None:
        self._objects = objects
        self._later = defaultdict(list)
        for key in sorted((key for key in objects if layout.part_of(key) > 1), key=layout.part_of):
            self._later[layout.call_of(key)].append(key)

    def __getitem__(self, key: str) -> Item:
        if not self._is_first(key):
            raise KeyError(key)
        later = self._later.get(layout.call_of(key), ())
        objects = tuple(self._objects[one] for one in dict.fromkeys((key, *later)))
        stamp = [sum(one.size for one in objects), *(one.modified_ns for one in objects)]
        return Item([one.key for one in objects], stamp, objects)

    def __iter__(self) -> Iterator[str]:
        return filter(self._is_first, self._objects)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _is_first(self, key: str) -> bool:
        if layout.part_of(key) == 1 or key not in self._objects:
            return key in self._objects
        call = layout.call_of(key)
        firsts = (f"{layout.inside(*call)}.jsonl{zipped}" for zipped in ("", ".zst", ".gz"))
        return key == self._later[call][0] and not any(one in self._objects for one in firsts)


def _is_indexed(parent: str, name: str) -> bool:
    if name.startswith("."):
        return False
    return layout.is_trace(name) or looks_readable(Path(parent, name))


def _named_alike(files: Iterable[str]) -> Iterable[list[str]]:
    """The files whose names say that they are of one conversation, in order."""
    groups = defaultdict(list)
    for file in files:
        groups[conversation.name_of(file)].append(file)
    return (sorted(group, key=lambda file: (len(file), file)) for group in groups.values())


def _conversations(parent: str, names: Iterable[str]) -> Iterator[list[str]]:
    """Headers have the last word, but are read only where the names leave a doubt."""
    for group in _named_alike(names):
        if len(group) == 1:
            yield group
            continue
        for name in group:
            files = [path.name for path in conversation.files(Path(parent, name))]
            if files[0] == name:
                yield files


def stamp_of(files: Iterable[str]) -> Stamp:
    """Empty if the files were deleted just now."""
    stats = []
    for file in files:
        with suppress(FileNotFoundError):
            try:
                stats.append(os.stat(file))  # noqa: PTH116
            except OSError:  # a broken link is listed, so that it is reported
                stats.append(os.lstat(file))
    times = (time for stat in stats for time in (stat.st_mtime_ns, stat.st_ctime_ns))
    return [sum(stat.st_size for stat in stats), *times] if stats else []
