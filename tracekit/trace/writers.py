"""Whether the process that was writing a trace is still alive.

While a process has unsigned traces in a folder, it holds a lock on one hidden file there, and
their headers name that file. The system frees the lock however the process ends, and the lock is
seen from any container that shares the folder. Windows has no such lock.
"""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

from tracekit.trace.conversation import files, header_line
from tracekit.trace.header import safe_id

if sys.platform != "win32":
    import fcntl

_MOST_FOLDERS = 4  # each costs a file descriptor


class WriterLock:
    def __init__(self, folder: Path) -> None:
        self.token = secrets.token_hex(8)
        self.path = _lock_file(folder, self.token)
        self.users = 0
        self.descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)

    def release(self) -> None:
        self.users -= 1
        if self.users <= 0:
            _held.remove(self)
            with suppress(OSError):
                self.path.unlink()
            with suppress(OSError):
                os.close(self.descriptor)


_held: list[WriterLock] = []


def acquire(folder: Path) -> WriterLock | None:
    """For the writer thread. None if no lock can be had, which does not stop the recording."""
    lock = None
    with suppress(OSError):
        lock = next((one for one in _held if one.path.parent == folder and one.path.exists()), None)
        if lock:
            lock.users += 1
        elif sys.platform != "win32" and len(_held) < _MOST_FOLDERS:
            _held.append(lock := WriterLock(folder))
            lock.users += 1
            fcntl.flock(lock.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return lock
    if lock:
        lock.release()
    return None


def forget_in_child() -> None:
    """After a fork. A child that kept the locks would make its dead parent seem alive."""
    while _held:
        with suppress(OSError):
            os.close(_held.pop().descriptor)


def writer_is_alive(path: Path) -> bool | None:
    """For one file that has no footer. None if there is no way to tell."""
    token = safe_id(header_line(path).get("writer"))
    if token is None or sys.platform == "win32":
        return None
    lock_file = _lock_file(path.parent, token)
    try:
        with lock_file.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError as error:
        return True if isinstance(error, BlockingIOError) else None
    with suppress(OSError):
        lock_file.unlink()  # its process could not
    return False


def is_being_written(path: Path) -> bool:
    """For a conversation whose last file has no footer."""
    return bool(writer_is_alive(files(path)[-1]))


def _lock_file(folder: Path, token: str) -> Path:
    return folder / f".writer-{token}"
