"""The few operations that tracekit needs from S3, Cloud Storage and a folder."""

import glob
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tracekit.errors import TracekitError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_ENDPOINT_VARIABLES = (
    *("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    *("GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST"),
)
# obstore would try for three minutes. A person should hear sooner, and the shipper tries again.
_RETRY: dict[str, Any] = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
_SILENCE_S = 60  # a transfer may take any time, so long as it moves
_SLOWEST_UPLOAD = 4096  # bytes a second. An upload's progress cannot be seen, so it has a deadline
_BAD_KEY = re.compile(r'Path "(([^"]*?/)\.{0,2}/[^"]*)')  # obstore on a key with //, /./ or /../


class Object(NamedTuple):
    key: str
    size: int
    modified_ns: int


class StoreError(TracekitError):
    """The store's fault, or the network's, and not that of any one trace."""


class Denied(StoreError):
    """The store is up, and refused this one request."""


def bucket_url(given: object) -> str | None:
    """`given` in its one spelling if it is a bucket's URL, and None if it is no URL at all."""
    match = _URL.match(given.strip()) if isinstance(given, str) else None
    if match is None:
        return None
    scheme, path = match[1].lower(), match.string[match.end() :].strip("/")
    if scheme not in ("s3", "gs") or not path:
        raise TracekitError(f"{given}: expected s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or a folder")
    return f"{scheme}://{path}"


def identity(url: str) -> str:
    """One URL names different buckets at different endpoints."""
    where = url, [os.environ.get(name) for name in _ENDPOINT_VARIABLES]
    return hashlib.sha256(ascii(where).encode()).hexdigest()[:16]


class CloudStore:
    """Credentials, the region and the endpoint come from each cloud's usual variables."""

    def __init__(self, url: str) -> None:
        try:
            import obstore  # noqa: F401
        except ImportError:
            raise TracekitError(
                f"{url}: a bucket needs obstore: install tracekit with its `cloud` extra"
            ) from None
        self.url, self.identity = url, identity(url)
        self._scheme, _, path = url.partition("://")
        self._bucket, _, self._prefix = path.partition("/")
        self._store = self._client(_RETRY, timeout="7d", read_timeout=f"{_SILENCE_S}s")
        self._uploaders: dict[int, Any] = {}  # by their deadlines
        self.unreachable: set[str] = set()  # the URLs of some objects that listings went around

    def top(self) -> tuple[list[str], list[Object]]:
        """The folders and the objects at the top level."""
        with self._errors():
            return self._level("")

    def under(self, folder: str, after: str | None = None) -> Iterator[Object]:
        """In the order of their keys, as a rule. It asks for more only as they are taken."""
        with self._errors():
            yield from (one for one in self._under(folder, after) if one.key > (after or ""))

    def read(self, key: str) -> bytes | None:
        with self._errors():
            try:
                return bytes(self._store.get(key).bytes())
            except FileNotFoundError:
                return None

    def read_range(self, key: str, start: int, end: int) -> bytes | None:
        with self._errors():
            try:
                return bytes(self._store.get_range(key, start=start, end=end))
            except FileNotFoundError:
                return None

    def write(self, key: str, data: bytes, replace: bool = False) -> bool:
        """False if the key is taken. One request, so that a kill leaves no half of an upload."""
        return self._put(key, data, replace) is not None

    def keeps_versions(self, scratch_key: str) -> bool:
        """Whether what is deleted lives on as an old version. It finds out by writing."""
        version = (self._put(scratch_key, b"", True) or {}).get("version")
        if self._scheme == "s3" or version is None:
            return version is not None
        # Cloud Storage numbers every object, whether or not it keeps the old ones.
        self._put(scratch_key, b"", True)
        with self._errors():
            try:
                self._store.get(scratch_key, options={"version": version})
            except FileNotFoundError:
                return False
        return True

    def delete(self, keys: Sequence[str]) -> None:
        with self._errors():
            try:
                if keys:
                    self._store.delete(keys)
            except FileNotFoundError:  # Cloud Storage stops at one that has gone already
                for key in keys:
                    with suppress(FileNotFoundError):
                        self._store.delete(key)

    def _client(self, retry: dict[str, Any], **timeouts: str) -> Any:
        from obstore import store

        local = any(os.environ.get(name, "").startswith("http://") for name in _ENDPOINT_VARIABLES)
        options: dict[str, Any] = {"prefix": self._prefix or None, "retry_config": retry}
        options["client_options"] = timeouts | ({"allow_http": True} if local else {})
        if self._scheme == "gs" and (emulator := os.environ.get("STORAGE_EMULATOR_HOST")):
            options |= {"base_url": emulator, "skip_signature": True}
        kind = store.S3Store if self._scheme == "s3" else store.GCSStore
        with self._errors():
            return kind(self._bucket, **options)

    def _put(self, key: str, data: bytes, replace: bool) -> Any:
        """obstore does not repeat a create whose connection broke, though ours are safe to, and
        MinIO breaks one each time that it finds a key taken. So these retries replace its own."""
        from obstore.exceptions import AlreadyExistsError, GenericError

        seconds = _SILENCE_S * 2 ** (len(data) // (_SILENCE_S * _SLOWEST_UPLOAD) + 1).bit_length()
        if seconds not in self._uploaders:
            self._uploaders[seconds] = self._client({"max_retries": 0}, timeout=f"{seconds}s")
        mode, tries = "overwrite" if replace else "create", 0
        give_up = time.monotonic() + _RETRY["retry_timeout"].total_seconds()
        with self._errors():
            while True:
                try:
                    return self._uploaders[seconds].put(key, data, mode=mode, use_multipart=False)
                except AlreadyExistsError:
                    return None
                except GenericError:
                    if tries >= _RETRY["max_retries"] or time.monotonic() > give_up:
                        raise
                time.sleep(0.05 * 3**tries)
                tries += 1

    def _level(self, folder: str) -> tuple[list[str], list[Object]]:
        from obstore.exceptions import InvalidPathError

        try:
            found = self._store.list_with_delimiter(folder or None)
        except InvalidPathError:
            try:  # only a plain listing names the whole key
                next(iter(self._store.list(folder or None)), None)
            except InvalidPathError as error:
                self._bad_key(error)
            return [], list(self._under(folder, f"{folder}/0".lstrip("/")))
        return list(found["common_prefixes"]), list(map(_object, found["objects"]))

    def _under(self, folder: str, after: str | None) -> Iterator[Object]:
        """obstore refuses a whole page for one key such as `a//b`, so this goes around those."""
        from obstore.exceptions import InvalidPathError

        try:
            for page in self._store.list(folder or None, offset=after, chunk_size=1000):
                yield from map(_object, page)
                after = page[-1]["path"]
        except InvalidPathError as error:
            inside, bad = f"{folder}/".lstrip("/"), self._bad_key(error)
            if bad is None or (after or "") == f"{inside}0":
                raise
            if bad[2] == f"{self._prefix}/".lstrip("/") + inside:
                yield from self._under(folder, f"{inside}0")  # they sort before any digit
                return
            folders, objects = self._level(folder)
            objects += [one for below in folders for one in self._under(below, None)]
            yield from (one for one in sorted(objects) if one.key > (after or ""))

    def _bad_key(self, error: Exception) -> re.Match[str] | None:
        if bad := _BAD_KEY.search(str(error)):
            self.unreachable.add(f"{self._scheme}://{self._bucket}/{bad[1]}")
        return bad

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from obstore.exceptions import BaseError, PermissionDeniedError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            problem = " ".join(str(error).partition("Debug source:")[0].split())
            denied = isinstance(error, PermissionDeniedError) or "AccessDenied" in problem
            raise (Denied if denied else StoreError)(f"{self.url}: {problem}") from None


def _object(found: Any) -> Object:
    return Object(
        found["path"], found["size"], round(found["last_modified"].timestamp() * 1e3) * 10**6
    )


class FolderStore:
    """obstore's own local store would need the extra, and leave files readable by everyone and
    not yet on the disk when `--delete` removes the originals."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.url, self.identity = folder, str(folder), ascii(folder.resolve())
        self.unreachable: set[str] = set()

    def top(self) -> tuple[list[str], list[Object]]:
        return self._level("")

    def under(self, folder: str, after: str | None = None) -> Iterator[Object]:
        folders, objects = self._level(folder)
        objects += [one for below in folders for one in self.under(below)]
        return (one for one in sorted(objects) if one.key > (after or ""))

    def read(self, key: str) -> bytes | None:
        return self.read_range(key, 0, -1)

    def read_range(self, key: str, start: int, end: int) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError), (self.folder / key).open("rb") as file:
            file.seek(start)
            return file.read(end - start)
        return None

    def write(self, key: str, data: bytes, replace: bool = False) -> bool:
        path, drafts = self.folder / key, self.folder / ".drafts"
        with self._errors():
            written = False
            if replace or not path.exists():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                drafts.mkdir(mode=0o700, exist_ok=True)
                with suppress(FileNotFoundError):  # another shipper was quicker, and took the draft
                    write_private(path, data, sync=True, drafts=drafts)
                    written = True
            for left_by_a_kill in drafts.glob(f".{glob.escape(path.name)}-*"):
                left_by_a_kill.unlink(missing_ok=True)
        return written

    def keeps_versions(self, scratch_key: str) -> bool:
        return False

    def delete(self, keys: Sequence[str]) -> None:
        with self._errors():
            for key in keys:
                (self.folder / key).unlink(missing_ok=True)

    def _level(self, folder: str) -> tuple[list[str], list[Object]]:
        """Read twice: one reading could miss both a merged file and the files that it replaces."""
        folders, objects = set(), {}
        with self._errors(), suppress(FileNotFoundError):
            for entry in [*os.scandir(self.folder / folder), *os.scandir(self.folder / folder)]:
                key = f"{folder}/{entry.name}".lstrip("/")
                if entry.name.startswith(".") or key in objects:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.add(key)
                    continue
                with suppress(FileNotFoundError):
                    objects[key] = Object(key, entry.stat().st_size, entry.stat().st_mtime_ns)
        return sorted(folders), list(objects.values())

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = Denied if isinstance(error, PermissionError) else StoreError
            raise kind(f"{error.filename or self.folder}: {error.strerror}") from None


ObjectStore: TypeAlias = CloudStore | FolderStore


def read_if_there(store: ObjectStore, key: str) -> bytes | None:
    """To someone who may not list, S3 answers for a missing key that access is denied."""
    try:
        return store.read(key)
    except Denied:
        return None


def write_private(
    path: Path,
    data: bytes,
    sync: bool = False,
    time_ns: int | None = None,
    drafts: Path | None = None,
) -> None:
    """The file appears whole or not at all, and only its owner can read it or its folder."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}-", dir=drafts or path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if sync:
                os.fsync(descriptor)
        if time_ns is not None:
            os.utime(name, ns=(time_ns, time_ns))
        Path(name).replace(path)
    except BaseException:
        Path(name).unlink(missing_ok=True)
        raise
    if sync and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
