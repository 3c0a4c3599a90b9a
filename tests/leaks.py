"""Looking for a planted marker, however it may have been encoded."""

import base64
from pathlib import Path


def spellings(marker):
    """The marker itself, as hex, and in both base64 alphabets at each of three alignments."""
    raw = marker.encode()
    yield from (raw, raw.hex().encode())
    for shift in range(3):
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            yield encode(bytes(shift) + raw)[4:-4]


def leaks(markers, *places):
    """Each marker that is in one of these texts, or in any file under these paths."""
    blobs = {}
    for place in places:
        if isinstance(place, Path):
            files = [file for file in (place, *place.rglob("*")) if file.is_file()]
            blobs |= {str(file): str(file).encode() + file.read_bytes() for file in files}
        else:
            blobs[f"{len(blobs)}: {place[:60]}"] = place.encode()
    return [
        (marker, where)
        for marker in markers
        for where, blob in blobs.items()
        if any(spelling in blob for spelling in spellings(marker))
    ]
