"""The hidden folder inside a trace folder.

    lock              held by the one process that is changing anything here
    snapshot-N.json   the parts that make up the index; the highest N is current
    part-*/           Parquet files, never changed once they have this name
    drafts-*/         work in progress

A reader holds a shared lock on its snapshot, and a sweep leaves that snapshot's parts alone. The
system drops the locks of a process that dies, so the next sweep clears up after it.
"""

import fcntl
import os
import secrets
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TypeAlias

import duckdb
import orjson

from tracekit.index import database
from tracekit.index.parquet import merge
from tracekit.settings import StrPath

FOLDER = ".tracekit-index"
_OURS = ("snapshot-", "part-", "drafts-", "swept-")

Stamp: TypeAlias = list[int]  # size, and the times of the last write and the last change


@dataclass(frozen=True)
class Part:
    name: str
    files: dict[str, int]  # sizes, which show a file that a power cut left short
    traces: dict[str, Stamp]


@dataclass
class Snapshot:
    made_with: str = ""  # everything besides the traces that the rows depend on
    parts: list[Part] = field(default_factory=list)
    skipped: dict[str, tuple[Stamp, str]] = field(default_factory=dict)

    def traces(self) -> dict[str, Stamp]:
        return {name: stamp for part in self.parts for name, stamp in part.traces.items()}


def trace_name(file: StrPath) -> str:
    """A file's name as text that JSON and DuckDB can hold."""
    return os.fsencode(file).decode(errors="backslashreplace")


class Store:
    """Use it inside `locked`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.drafts = root / f"drafts-{secrets.token_hex(8)}"

    @contextmanager
    def locked(self, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        self.root.mkdir(mode=0o700, exist_ok=True)
        with open(self.root / "lock", "ab", opener=_private) as lock:
            if not _try_lock(lock):
                waiting()
                fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                self.sweep()

    def current(self) -> Snapshot:
        paths = self._snapshots()
        return _read(paths[-1]) if paths else Snapshot()

    def is_whole(self, part: Part) -> bool:
        with suppress(FileNotFoundError):
            sizes = {name: (self.root / part.name / name).stat().st_size for name in part.files}
            return sizes == part.files
        return False

    def adopt(self, draft: Path, traces: dict[str, Stamp]) -> Part:
        folder = draft.rename(self.root / f"part-{secrets.token_hex(8)}")
        sizes = {file.name: file.stat().st_size for file in sorted(folder.iterdir())}
        return Part(folder.name, sizes, traces)

    def rewrite(self, parts: list[Part], keep: Callable[[str], bool]) -> list[Part]:
        """One part, or none, with the rows of the traces that are to be kept."""
        traces = {name: stamp for one in parts for name, stamp in one.traces.items() if keep(name)}
        if not traces:
            return []
        self.drafts.mkdir(mode=0o700, exist_ok=True)
        folders = [self.root / part.name for part in parts]
        try:
            with database.database(self.drafts / "spill", threads=1) as db:
                return [self.adopt(merge(db, folders, list(traces), self.drafts), traces)]
        except duckdb.Error:
            return []  # the index is only a cache: those traces will be read again

    def publish(self, snapshot: Snapshot) -> None:
        self.drafts.mkdir(mode=0o700, exist_ok=True)
        (self.root / ".gitignore").write_text("*\n")
        (self.root / ".gitignore").chmod(0o600)
        paths, draft = self._snapshots(), self.drafts / "snapshot"
        with open(draft, "wb", opener=_private) as file:
            file.write(orjson.dumps(snapshot))
        number = int(paths[-1].stem.removeprefix("snapshot-")) + 1 if paths else 1
        draft.rename(self.root / f"snapshot-{number:012}.json")

    def lease(self) -> tuple[BinaryIO, Path]:
        """Keeps the current parts until the file is closed. Also a name for a reader's spill."""
        path = self._snapshots()[-1]
        file = path.open("rb")
        fcntl.flock(file, fcntl.LOCK_SH)
        return file, self.root / f"{path.name}+{secrets.token_hex(8)}"

    def revoke(self, names: set[str]) -> None:
        """Drop each earlier snapshot that has any of these traces, even if it has readers."""
        for path in self._snapshots()[:-1]:
            snapshot = _read(path)
            if not names.isdisjoint([*snapshot.traces(), *snapshot.skipped]):
                path.unlink()

    def sweep(self) -> None:
        paths, wanted = self._snapshots(), set()
        for path in paths:
            with path.open("rb") as file:
                if path == paths[-1] or not _try_lock(file):
                    wanted |= {path.name, *(part.name for part in _read(path).parts)}
        for path in self.root.iterdir():
            if path.name.startswith(_OURS) and path.name.partition("+")[0] not in wanted:
                _remove(path)

    def _snapshots(self) -> list[Path]:
        return sorted(self.root.glob(f"snapshot-{'[0-9]' * 12}.json"))


def forget(folder: StrPath, paths: Iterable[StrPath]) -> None:
    """Remove every row of these traces from the disk. The files need not exist any more.

    Any folder above a trace may have been queried, so each of them may have an index with it.
    """
    own = Path(folder).resolve()
    names: defaultdict[Path, set[str]] = defaultdict(set)
    for given in map(Path, paths):
        path = given.parent.resolve() / given.name
        for above in path.parents:
            names[above].add(trace_name(path.relative_to(above)))
    for above, forgotten in names.items():
        root = above / FOLDER
        if os.access(root, os.F_OK if above.is_relative_to(own) else os.W_OK):
            _forget(Store(root), forgotten)


def _forget(store: Store, names: set[str]) -> None:
    with store.locked():
        old = store.current()
        new = Snapshot(old.made_with)
        new.skipped = {name: why for name, why in old.skipped.items() if name not in names}
        try:
            for part in old.parts:
                if names.isdisjoint(part.traces):
                    new.parts.append(part)
                elif store.is_whole(part):
                    new.parts += store.rewrite([part], lambda name: name not in names)
        finally:
            store.publish(new)
            store.revoke(names)


def _read(path: Path) -> Snapshot:
    try:
        stored = orjson.loads(path.read_bytes())
        parts = [Part(**part) for part in stored["parts"]]
        return Snapshot(stored["made_with"], parts, stored["skipped"])
    except (ValueError, TypeError, KeyError):
        return Snapshot()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # The worker of a killed command may still be writing there. With the folder under another
        # name, its next file fails.
        doomed = path.rename(path.with_name(f"swept-{secrets.token_hex(8)}"))
        shutil.rmtree(doomed, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
