"""Markers that name erased calls. Shippers, merges and readers all leave those calls out.

A day's markers are numbered from 1, so that a shipper finds them without the right to list. Each
line of one is the digest of a call's name, and nothing else of the call.

Whoever erases writes the marker first, and then looks for what to remove. Whoever uploads looks at
the markers again afterwards. So however the two overlap, one of them sees the other's work.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable

from tracekit.bucket import layout
from tracekit.bucket.objects import ObjectStore, read_if_there


class Erasures:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._digests: defaultdict[str, set[str]] = defaultdict(set)
        self._read: defaultdict[str, int] = defaultdict(int)  # the last marker, by folder

    def digests(self, folder: str) -> set[str]:
        return self._digests[folder]

    def has(self, folder: str, name: str) -> bool:
        digests = self._digests[folder]
        return bool(digests) and _digest(name) in digests

    def catch_up(self, folder: str) -> bool:
        """Reads the folder's new markers, and says whether there were any."""
        known = self._read[folder]
        while (data := read_if_there(self._store, self._next(folder))) is not None:
            self.take(self._next(folder), data)
        return self._read[folder] > known

    def take(self, key: str, data: bytes) -> None:
        folder = layout.folder_of(key)
        self._digests[folder].update(re.findall("[0-9a-f]{16}", data.decode("latin-1")))
        self._read[folder] = max(self._read[folder], int(key[-6:]))

    def add(self, folder: str, names: Iterable[str]) -> None:
        self.catch_up(folder)
        new = set(map(_digest, names)) - self._digests[folder]
        data = "".join(f"{digest}\n" for digest in sorted(new)).encode()
        while new and not self._store.write(self._next(folder), data):
            self.take(self._next(folder), self._store.read(self._next(folder)) or b"")
        self.catch_up(folder)

    def tell_caches(self) -> None:
        self._store.write(layout.LAST_ERASURE, secrets.token_hex(8).encode(), replace=True)

    def _next(self, folder: str) -> str:
        return layout.inside(folder, f"{layout.ERASED}/{self._read[folder] + 1:06}")


def _digest(name: str) -> str:
    return layout.digest(name.encode(errors="replace"))
