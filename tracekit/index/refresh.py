"""Brings a store up to date. A trace that changed in any way is read again from its start."""

import hashlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tracekit._version import __version__
from tracekit.analysis.run import validate
from tracekit.index import workers
from tracekit.index.part import Built, Job
from tracekit.index.store import Part, Snapshot, Stamp, Store, trace_name
from tracekit.settings import Settings, load_settings
from tracekit.trace import keys

Runner: TypeAlias = Callable[[list[Job]], Generator[Built, None, None]]

# Bytes of trace in one job. A small job is not worth a process; a large part is slow to rewrite.
SMALLEST_JOB = 4 << 20
LARGEST_JOB = 32 << 20
_JOBS_PER_CORE = 4
_LOOSE_PARTS = 8  # how many small parts may gather before they are merged
_SAVE_EVERY_S = 1.0


class Progress:
    """What a refresh tells as it goes. This one tells nobody."""

    def waiting(self) -> None:
        """Another process is indexing the folder."""

    def indexed(self, done: int, total: int) -> None:
        """Counted in traces, from 0."""

    def skipped(self, path: Path, why: str) -> None:
        """Told on every refresh, for as long as the file is bad."""


class _File(NamedTuple):
    relative: str
    stamp: Stamp


def refresh(
    store: Store, folder: Path, paths: Iterable[Path], progress: Progress, run: Runner
) -> Snapshot:
    """Make a locked store hold `paths` and no others. They start with `folder` as it is spelled."""
    settings, real = load_settings(), folder.resolve()
    validate(settings)
    key_id = keys.key_id(keys.ensure_key("digest"))
    files = dict(_files(paths, prefix(folder)))
    old = store.current()
    snapshot = _still_true(store, old, _made_with(real, settings, key_id), files)
    known = snapshot.traces().keys() | snapshot.skipped.keys()
    wanted = [file for name, file in files.items() if name not in known]
    if wanted:
        store.drafts.mkdir(mode=0o700, exist_ok=True)
        jobs = [Job(real, batch, store.drafts, settings, key_id) for batch in _batches(wanted)]
        done, saved = 0, time.monotonic()
        progress.indexed(done, len(wanted))
        with closing(run(jobs)) as results:
            for built in results:
                _add(store, snapshot, built, files)
                done += len(built.traces) + len(built.skipped)
                progress.indexed(done, len(wanted))
                if time.monotonic() - saved > _SAVE_EVERY_S:  # a kill then loses little work
                    store.publish(snapshot)
                    saved = time.monotonic()
    if snapshot != old:
        _compact(store, snapshot)
        store.publish(snapshot)
    for name, (_, why) in sorted(snapshot.skipped.items()):
        progress.skipped(folder / name, why)
    return snapshot


def _made_with(folder: Path, settings: Settings, key_id: str) -> str:
    judging = settings.select, settings.ignore, settings.thresholds, settings.prices
    # The folder counts because a log's trace id comes from its path.
    everything = __version__, _code(), judging, settings.keep, key_id, folder
    return hashlib.sha256(ascii(everything).encode()).hexdigest()


@cache
def _code() -> str:
    """Two installs from git can have one version number and different rules."""
    digest, package = hashlib.sha256(), Path(__file__).parent.parent
    for name in ("protocol", "lifecycle", "rules", "trace", "analysis", "index"):
        for path in sorted((package / name).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def prefix(folder: Path) -> str:
    """What the paths of a folder's files start with."""
    return str(folder / "x")[:-1]


def _files(paths: Iterable[Path], start: str) -> Iterator[tuple[str, _File]]:
    for path in paths:
        with suppress(FileNotFoundError):  # deleted just now
            stat = path.stat() if path.exists() else path.lstat()
            relative = str(path).removeprefix(start)
            stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            yield trace_name(relative), _File(relative, stamp)


def _still_true(store: Store, old: Snapshot, made_with: str, files: dict[str, _File]) -> Snapshot:
    new = Snapshot(made_with)
    if old.made_with != made_with:
        return new

    def same(name: str, stamp: Stamp) -> bool:
        return name in files and files[name].stamp == stamp

    new.skipped = {name: why for name, why in old.skipped.items() if same(name, why[0])}
    for part in filter(store.is_whole, old.parts):
        kept = {name for name, stamp in part.traces.items() if same(name, stamp)}
        whole = len(kept) == len(part.traces)
        new.parts += [part] if whole else store.rewrite([part], kept.__contains__)
    return new


def _batches(files: list[_File]) -> Iterator[tuple[str, ...]]:
    share = sum(file.stamp[0] for file in files) // (workers.cores() * _JOBS_PER_CORE)
    limit = min(LARGEST_JOB, max(SMALLEST_JOB, share))
    batch, size = [], 0
    for file in files:
        batch.append(file.relative)
        size += file.stamp[0]
        if size >= limit or file is files[-1]:
            yield tuple(batch)
            batch, size = [], 0


def _add(store: Store, snapshot: Snapshot, built: Built, files: dict[str, _File]) -> None:
    # The stamps are from before the reading, so a trace that grew meanwhile is read again.
    if built.traces:
        stamps = {name: files[name].stamp for name in built.traces}
        snapshot.parts.append(store.adopt(built.draft, stamps))
    snapshot.skipped |= {name: (files[name].stamp, why) for name, why in built.skipped.items()}


def _compact(store: Store, snapshot: Snapshot) -> None:
    def is_small(part: Part) -> bool:
        return sum(stamp[0] for stamp in part.traces.values()) < SMALLEST_JOB

    small = list(filter(is_small, snapshot.parts))
    if len(small) > _LOOSE_PARTS and (merged := store.rewrite(small, lambda _: True)):
        snapshot.parts = [part for part in snapshot.parts if not is_small(part)] + merged
