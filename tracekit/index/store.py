"""Where an index is kept: a hidden folder inside the trace folder, or beside a bucket's cache.

    lock              held by the one process that is changing anything here
    snapshot-N.json   the parts that make up the index; the highest N is current
    part-*/           Parquet files, never changed once they have this name
    drafts-*/         work in progress

A reader holds a shared lock on its snapshot, and a sweep leaves that snapshot's parts alone. The
system drops the locks of a process that dies, so the next sweep clears up after it.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import duckdb
import orjson

from tracekit.bucket.cache import INDEX
from tracekit.errors import TracekitError
from tracekit.index import database
from tracekit.index.listing import Listing, Stamp

if sys.platform != "win32":
    import fcntl

FOLDER = INDEX
_OURS = ("snapshot-", "part-", "drafts-", "swept-")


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


class Store:
    """Use it inside `locked`."""

    def __init__(self, root: Path) -> None:
        if sys.platform == "win32":  # it has no shared file locks
            raise TracekitError("the index, which SQL and filters use, needs Linux, macOS or WSL")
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
            with database.for_writing() as db:
                return [self.adopt(database.merge(db, folders, list(traces), self.drafts), traces)]
        except duckdb.Error:
            return []  # the index is only a cache: those traces will be read again

    def still_true(self, old: Snapshot, listing: Listing) -> Snapshot:
        """`old` without the rows of any trace that has changed or gone."""
        new = Snapshot(old.made_with)
        new.skipped = {
            name: why for name, why in old.skipped.items() if listing.still_has(name, why[0])
        }
        for part in filter(self.is_whole, old.parts):
            kept = {name for name, stamp in part.traces.items() if listing.still_has(name, stamp)}
            whole = len(kept) == len(part.traces)
            new.parts += [part] if whole else self.rewrite([part], kept.__contains__)
        return new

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

    def forget(self, listing: Listing) -> None:
        """Leave no row of a trace that has gone, not even for a reader that is still open."""
        new = Snapshot()
        try:
            new = self.still_true(self.current(), listing)
        finally:
            self.publish(new)
            for path in self._snapshots()[:-1]:
                earlier = _read(path)
                names = [*earlier.traces(), *earlier.skipped]
                if any(name not in listing.items and listing.covers(name) for name in names):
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
