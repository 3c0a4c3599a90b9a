"""Finding a trace by its id, with no listing. For each there is a small object with its key."""

import re
from collections.abc import Iterator
from itertools import count, takewhile

from tracekit.bucket import layout
from tracekit.bucket.objects import ObjectStore, read_if_there
from tracekit.trace import conversation
from tracekit.trace.header import safe_id

_SHARD = 4  # characters of the id that name its folder


def pointer(trace_id: str) -> str:
    return f"{layout.IDS}/{trace_id[:_SHARD]}/{trace_id}"


def pointer_to(key: str) -> str:
    """Beside the folder of the trace's day."""
    return layout.inside(layout.folder_of(key).rpartition("/")[0], pointer(layout.trace_id(key)))


def publish(store: ObjectStore, key: str) -> None:
    store.write(pointer_to(key), key.encode())


def look_up(store: ObjectStore, given: str) -> list[str]:
    """The key of the trace with this id, or else of those whose id starts so.

    Only ids that tracekit made up are found by their start. A user's `call-1` may be the whole id
    of a trace that has no pointer, and must not open `call-10`.
    """
    if not safe_id(given):
        return []
    found = [read_if_there(store, key := pointer(given))]
    if found == [None] and re.fullmatch(f"[0-9a-f]{{{_SHARD},15}}", given):
        listed = (one.key for one in store.under(key.rpartition("/")[0], after=key))
        near = takewhile(lambda other: other < f"{key}~", listed)
        found = [store.read(other) for other in near if other.startswith(key)]
    keys = (data.decode(errors="replace") for data in found if data)
    return [
        key for key in keys if layout.is_shipped(key) and layout.trace_id(key).startswith(given)
    ]


def parts_from(store: ObjectStore, key: str) -> Iterator[tuple[str, bytes]]:
    """The key and the content of this file of a call, and of each that follows it."""
    data = store.read(key)
    for part in count(layout.part_of(key) + 1):
        if data is None:
            return
        yield key, data
        key, data = read_part(store, *layout.call_of(key), part)


def read_part(store: ObjectStore, folder: str, name: str, part: int) -> tuple[str, bytes | None]:
    key = layout.inside(folder, conversation.part_name(name, part))
    data = read_if_there(store, f"{key}.zst")
    return (key, read_if_there(store, key)) if data is None else (f"{key}.zst", data)
