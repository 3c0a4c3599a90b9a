"""The job: some traces in, one folder of Parquet files out.

It reads only its traces and writes only a folder of its own, so it can run anywhere, and twice.
"""

import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

from tracekit._version import __version__
from tracekit.errors import TracekitError
from tracekit.index import database
from tracekit.index.parquet import file_name, merge, write_parquet
from tracekit.index.parquet_writer import EventStage, Lines
from tracekit.index.rows import TraceRows
from tracekit.index.store import trace_name
from tracekit.index.tables import EVENTS, TABLES
from tracekit.settings import Settings
from tracekit.trace import keys

# There is a worker for each core, so each keeps to one, and gives back the memory that it frees.
_FRUGAL = {
    "threads": "1",
    "allocator_flush_threshold": "4MB",
    "allocator_bulk_deallocation_flush_threshold": "4MB",
}


@dataclass(frozen=True)
class Job:
    folder: Path
    files: tuple[str, ...]  # relative to the folder
    drafts: Path  # whoever sent the job publishes what it leaves here
    settings: Settings
    digest_key_id: str  # the key itself never travels
    version: str = __version__


@dataclass(frozen=True)
class Built:
    draft: Path
    traces: list[str]
    skipped: dict[str, str]  # why, by trace


class _WrongKey(Exception):
    """The worker's fault, not the trace's."""


def build(job: Job) -> Built:
    if job.version != __version__:
        raise TracekitError(f"a worker has tracekit {__version__}, and this is {job.version}")
    if not job.drafts.is_dir():
        raise TracekitError(f"a worker cannot see {job.folder}; it needs the same path and user")
    try:
        with database.database(Path(tempfile.mkdtemp(dir=job.drafts)), **_FRUGAL) as db:
            return _build(db, job)
    except duckdb.Error as error:
        raise database.failure(error) from None
    except _WrongKey:
        raise TracekitError(
            "a worker needs your digest key to redact a log; give it TRACEKIT_DIGEST_KEY"
        ) from None


def _build(db: duckdb.DuckDBPyConnection, job: Job) -> Built:
    @cache
    def digest_key() -> bytes:
        key = keys.stored_key("digest")
        if key is None or keys.key_id(key) != job.digest_key_id:
            raise _WrongKey
        return key

    built = Built(Path(tempfile.mkdtemp(dir=job.drafts)), [], {})
    scratch = Path(tempfile.mkdtemp(dir=job.drafts))
    events = EventStage(db, scratch, built.draft)
    staged = {one.name: Lines(scratch / one.name, one.columns) for one in TABLES if one != EVENTS}
    begun = []
    for file in job.files:
        path, name = job.folder / file, trace_name(file)
        try:
            trace = TraceRows(path, job.settings, digest_key)
            begun.append(name)
            events.add(trace, name)
        except TracekitError as error:
            built.skipped[name] = trace_name(str(error).removeprefix(f"{path}: "))
            continue
        for table, row in trace.results():
            staged[table.name].add(row | {"trace_id": trace.trace_id, "path": name})
        built.traces.append(name)
    events.finish()
    for table in TABLES:
        if lines := staged.get(table.name):
            source = lines.source()
            if lines.count:
                write_parquet(db, f"FROM {source}", built.draft / file_name(table))
    shutil.rmtree(scratch)
    if begun == built.traces:
        return built
    # A trace went bad midway, and some of its events are written already.
    return Built(merge(db, [built.draft], built.traces, job.drafts), built.traces, built.skipped)
