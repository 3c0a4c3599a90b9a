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
from typing import Any, NamedTuple

from tracekit.errors import TracekitError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_ENDPOINT_VARIABLES = (
    *("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    *("GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST"),
)
# obstore would try for three minutes. A person should hear sooner, and the shipper tries again.
_RETRY: dict[str, Any] = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}


class Object(NamedTuple):
    key: str
    size: int
    modified_ns: int


class StoreError(TracekitError):
    """The store's fault, or the network's, and not that of any one trace."""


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
            from obstore import store
        except ImportError:
            raise TracekitError(
                f"{url}: a bucket needs obstore: install tracekit with its `cloud` extra"
            ) from None
        self.url, self.identity = url, identity(url)
        scheme, _, path = url.partition("://")
        bucket, _, prefix = path.partition("/")
        options: dict[str, Any] = {"prefix": prefix or None, "retry_config": _RETRY}
        if any(os.environ.get(name, "").startswith("http://") for name in _ENDPOINT_VARIABLES):
            options["client_options"] = {"allow_http": True}
        if scheme == "gs" and (emulator := os.environ.get("STORAGE_EMULATOR_HOST")):
            options |= {"base_url": emulator, "skip_signature": True}
        with self._errors():
            self._store = (store.S3Store if scheme == "s3" else store.GCSStore)(bucket, **options)

    def top(self) -> tuple[list[str], list[Object]]:
        """The folders and the objects at the top level."""
        with self._errors():
            found = self._store.list_with_delimiter()
        return list(found["common_prefixes"]), list(map(_object, found["objects"]))

    def under(self, folder: str) -> list[Object]:
        with self._errors():
            return [
                _object(one) for page in self._store.list(folder, chunk_size=1000) for one in page
            ]

    def read(self, key: str) -> bytes | None:
        with self._errors():
            try:
                return bytes(self._store.get(key).bytes())
            except FileNotFoundError:
                return None

    def write(self, key: str, data: bytes, replace: bool = False) -> bool:
        """False if the key is taken. One request, so that a kill leaves no half of an upload."""
        from obstore.exceptions import AlreadyExistsError, GenericError

        mode: Any = "overwrite" if replace else "create"
        began = time.monotonic()
        with self._errors():
            # obstore does not repeat a create whose connection broke, though ours are safe to.
            # MinIO breaks one each time that it finds a key taken.
            for tries_left in reversed(range(1 + 3 * _RETRY["max_retries"])):
                try:
                    self._store.put(key, data, mode=mode, use_multipart=False)
                    return True
                except AlreadyExistsError:
                    break
                except GenericError:
                    if not tries_left or time.monotonic() - began > 2:
                        raise
        return False

    def delete(self, keys: Sequence[str]) -> None:
        with self._errors():
            self._store.delete(keys)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            problem = " ".join(str(error).partition("Debug source:")[0].split())
            raise StoreError(f"{self.url}: {problem}") from None


def _object(found: Any) -> Object:
    return Object(
        found["path"], found["size"], round(found["last_modified"].timestamp() * 1e3) * 10**6
    )


class FolderStore:
    """obstore's own local store would need the extra, and leave files readable by everyone and
    not yet on the disk when `--delete` removes the originals."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.url, self.identity = folder, str(folder), ascii(folder.resolve())

    def read(self, key: str) -> bytes | None:
        with self._errors():
            try:
                return (self.folder / key).read_bytes()
            except FileNotFoundError:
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

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"{self.folder}: {error.strerror}") from None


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
