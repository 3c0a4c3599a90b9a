"""An importable file as a trace, redacted as a recording would be."""

import hmac
import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tracekit.errors import TracekitError
from tracekit.trace import limits, lines
from tracekit.trace.folder import file_name
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.keys import Keys
from tracekit.trace.redaction.pieces import looked_ahead
from tracekit.trace.source import Source, path_id


class Imported(NamedTuple):
    path: Path
    gaps: list[str]  # why each line that could not be read was left out


def import_source(
    source: Source, folder: Path, privacy: Privacy, keys: Keys, tags: Iterable[tuple[str, str]] = ()
) -> Imported:
    """The name follows from the content, so importing a file again makes no second trace."""
    if source.is_trace:
        raise TracekitError(f"{source.path}: this is a trace already; copy it into the folder")
    identity = hmac.new(keys.digest, repr(privacy).encode(), "sha256")
    for block in lines.blocks(source.path, longest=limits.DOCUMENT_BYTES):
        identity.update(block)
    content_id = identity.hexdigest()[:16]
    header = replace(source.header, tags={**source.header.tags, **dict(tags)})
    if header.trace_id == path_id(source.path):
        header = replace(header, trace_id=content_id)
    name = file_name(header)
    path = folder / (name if content_id in name else f"{name[:-6]}-{content_id[:8]}.jsonl")
    encoder, gaps = Encoder(header, privacy, keys), []
    entries = source.entries()
    if privacy.content == "masked":
        entries = looked_ahead(entries, encoder.streams)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".import-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(encoder.header())
            seq, t_ms = 0, None
            for seq, entry in enumerate(entries, 1):
                file.write(encoder.line(seq, entry))
                t_ms = entry.t_ms
                if entry.dir == "recorder" and entry.name == "gap":
                    gaps.append(str(entry.body.get("reason")))
            file.write(encoder.footer(seq + 1, t_ms))
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return Imported(path, gaps)
