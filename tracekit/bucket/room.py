"""Keeps the copies of all buckets within one limit, by removing what was used longest ago.

A command needs what it has downloaded until it ends. So each process holds a lock on a folder of
its own, nothing that was used since the oldest of those began is removed, and the trimming is done
on the way out.
"""

import atexit
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tracekit.errors import TracekitError

if sys.platform != "win32":
    import fcntl

VARIABLE, DEFAULT = "TRACEKIT_CACHE_SIZE", "5GB"
INDEXES = ("index", "records")  # folders that can only go whole
_USERS = ".users"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BINARY_UNITS = {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}

_entered: dict[Path, Path] = {}


class _Entry(NamedTuple):
    used_ns: int
    size: int
    path: Path


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmgt]i?|)b?", text.strip().lower())
    if match is None:
        raise ValueError("expected a size such as 500MB or 2Gi")
    return int(float(match[1]) * (_UNITS | _BINARY_UNITS)[match[2]])


def buckets() -> Path:
    return platformdirs.user_cache_path("tracekit") / "buckets"


def enter(root: Path) -> Path:
    """Call it before using anything in `root`. Gives a folder that goes when this process does."""
    if root in _entered and _entered[root].is_dir():
        return _entered[root]
    try:
        limit = parse_size(os.environ.get(VARIABLE) or DEFAULT)
    except ValueError as error:
        raise TracekitError(f"{VARIABLE}: {error}") from None
    for folder in (root, root / _USERS):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    own = Path(tempfile.mkdtemp(prefix=".", dir=root / _USERS))
    lock = os.open(own / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
    if sys.platform != "win32":
        fcntl.flock(lock, fcntl.LOCK_EX)
    own = own.rename(own.with_name(own.name.lstrip(".")))
    atexit.register(_leave, own, os.getpid(), limit)
    _oldest_user(root)
    _entered[root] = own
    return own


def touch(path: Path) -> None:
    """Its time of change says when it was last used. That of modification is the object's."""
    path.chmod(0o700 if path.is_dir() else 0o600)


def links_to(root: Path, cache_name: str) -> Iterator[Path]:
    """The folders in which any process keeps links to one bucket's files."""
    return root.glob(f"{_USERS}/*/{cache_name}-*")


def trim(root: Path, limit: int) -> None:
    entries, in_use_since = sorted(_entries(root)), _oldest_user(root)
    over = sum(entry.size for entry in entries) - limit
    for used_ns, size, path in entries:
        if over <= 0 or used_ns >= in_use_since:
            return
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
        over -= size


def _leave(own: Path, pid: int, limit: int) -> None:
    if os.getpid() == pid:
        shutil.rmtree(own, ignore_errors=True)
        with suppress(OSError):
            trim(own.parent.parent, limit)


def _oldest_user(root: Path) -> float:
    """When it began. What a killed process left is removed on the way."""
    oldest = float("inf")
    for path in root.glob(f"{_USERS}/[!.]*/lock") if sys.platform != "win32" else ():
        with suppress(FileNotFoundError), path.open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                shutil.rmtree(path.parent, ignore_errors=True)
            except BlockingIOError:
                oldest = min(oldest, path.stat().st_ctime_ns)
    return oldest


def _entries(root: Path) -> Iterator[_Entry]:
    for copy in root.glob("[!.]*"):
        yield from _files(copy / "traces")
        yield from _files(copy / "rows")
        for index in filter(Path.is_dir, (copy / name for name in INDEXES)):
            yield _Entry(index.stat().st_ctime_ns, sum(one.size for one in _files(index)), index)


def _files(folder: Path) -> Iterator[_Entry]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                stat = path.stat()
                # A partial copy of a file of rows has holes, which take no room.
                size = min(stat.st_size, getattr(stat, "st_blocks", stat.st_size) * 512)
                yield _Entry(stat.st_ctime_ns, size, path)
