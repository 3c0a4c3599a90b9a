"""One file into the store."""

import hashlib
import io
from pathlib import Path

import zstandard

from tracekit.bucket.objects import Denied, ObjectStore, StoreError
from tracekit.errors import TracekitError
from tracekit.ship.calls import key_of
from tracekit.trace import conversation, limits, lines

LEVEL = 6


def upload(store: ObjectStore, file: Path) -> str:
    """Gives its key, and only when the store has confirmed that it holds all of the file."""
    key = key_of(file)
    compressor = zstandard.ZstdCompressor(LEVEL, write_checksum=True).compressobj()
    size, pieces = 0, []
    for block in lines.blocks(file):
        size += len(block)
        pieces.append(compressor.compress(block))
    data = b"".join((*pieces, compressor.flush()))
    allowed = max(limits.UNZIPPED_FREE_BYTES, limits.UNZIPPED_RATIO * len(data))
    if size > min(allowed, limits.UNZIPPED_BYTES):  # readers would refuse it, as a zip bomb
        key, data = key.removesuffix(".zst"), b"".join(lines.blocks(file))
    if not _put(store, key, data, file):
        # Another trace has this id, as when a log was imported twice with different settings.
        own = hashlib.sha256(b"".join(lines.blocks(file))).hexdigest()[:8]
        key = f"-{own}.jsonl".join(key.rsplit(".jsonl", 1))
        if not _put(store, key, data, file):
            raise TracekitError(f"{file}: {store.url} has a different trace under its name")
    return key


def _put(store: ObjectStore, key: str, data: bytes, file: Path) -> bool:
    """False if the key holds some other trace."""
    if store.write(key, data) or (stored := store.read(key)) == data:
        return True
    if stored is None:
        raise StoreError(f"{store.url}: {key} is being written or deleted by someone else")
    # The same trace may be there already, from before it had ended or by another compressor.
    ours = b"".join(lines.blocks(file))
    theirs = _start_of(stored, len(ours)) if key.endswith(".zst") else stored[: len(ours)]
    if theirs != ours and ours.startswith(theirs):
        try:
            store.write(key, data, replace=True)
        except Denied:  # in Cloud Storage that takes the right to delete
            if conversation.is_signed(file):
                return False
            raise
    return ours.startswith(theirs)


def _start_of(compressed: bytes, size: int) -> bytes:
    try:
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(compressed)).read(size)
    except zstandard.ZstdError:
        return compressed
