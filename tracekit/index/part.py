"""The job: some traces in, one folder of Parquet files out.

It reads only its traces and writes only a folder of its own, so it can run anywhere, and twice.
"""

import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import duckdb

from tracekit._version import __version__
from tracekit.analysis.batch import no_cycle_collection
from tracekit.bucket.cache import Bucket
from tracekit.errors import TracekitError
from tracekit.index import database, records
from tracekit.index.listing import Item, trace_name
from tracekit.index.parquet_writer import PartWriter
from tracekit.index.rows import TraceRows
from tracekit.index.tables import RECORDS
from tracekit.settings import Settings
from tracekit.trace import keys


@dataclass(frozen=True)
class Job:
    folder: Path
    items: tuple[Item, ...]
    drafts: Path  # whoever sent the job publishes what it leaves here
    settings: Settings
    digest_key_id: str  # the key itself never travels
    url: str | None = None  # of the bucket from which to fill the folder first
    as_records: bool = False  # as `ship` stores them, and with no events
    version: str = __version__


@dataclass(frozen=True)
class Built:
    draft: Path
    traces: list[str]
    skipped: dict[str, str]  # why, by trace
    unsettled: set[str]  # to be read again though unchanged: still being written, or refused


class _WrongKey(Exception):
    """The worker's fault, not the trace's."""


def build(job: Job) -> Built:
    if job.version != __version__:
        raise TracekitError(f"a worker has tracekit {__version__}, and this is {job.version}")
    if not job.drafts.is_dir():
        raise TracekitError(f"a worker cannot see {job.folder}; it needs the same path and user")
    objects = (one for item in job.items for one in item.objects)
    refused = Bucket(job.url).download(objects, job.folder) if job.url else {}
    try:
        with database.for_writing() as db:
            return _build(db, job, refused)
    except duckdb.Error as error:
        raise database.failure(error) from None
    except _WrongKey:
        raise TracekitError(
            "a worker needs your digest key to redact a log; give it TRACEKIT_DIGEST_KEY"
        ) from None


def _build(db: duckdb.DuckDBPyConnection, job: Job, refused: dict[str, str]) -> Built:
    @cache
    def digest_key() -> bytes:
        key = keys.stored_key("digest")
        if key is None or keys.key_id(key) != job.digest_key_id:
            raise _WrongKey
        return key

    denied = {item.file: refused[key] for item in job.items for key in refused.keys() & item.files}
    built = Built(Path(tempfile.mkdtemp(dir=job.drafts)), [], dict(denied), set(denied))
    scratch = Path(tempfile.mkdtemp(dir=job.drafts))
    writer = PartWriter(scratch)
    spoiled = False
    for item in (item for item in job.items if item.file not in denied):
        path, name, trace = job.folder / item.file, trace_name(item.file), None
        try:
            trace = TraceRows(path, job.settings, digest_key, earlier_known=job.as_records)
            with no_cycle_collection():
                if job.as_records:
                    record = records.record_of(trace, name, len(item.files), job.settings)
                    stored_ns = max(one.modified_ns for one in item.objects)
                    rows = [(RECORDS, record | {"stored_at": stored_ns / 1e9})]
                else:
                    writer.add_events(trace, name)
                    rows = list(trace.results())
        except TracekitError as error:
            built.skipped[name] = trace_name(str(error).removeprefix(f"{path}: "))
            spoiled |= trace is not None and not job.as_records
            continue
        for table, row in rows:
            writer.files[table.name].add(row | {"path": name})
        built.traces.append(name)
        if trace.is_running:
            built.unsettled.add(name)
    for file in writer.files.values():
        file.finish(db, built.draft)
    shutil.rmtree(scratch)
    if not spoiled:
        return built
    # A trace went bad midway, and some of its events are written already.
    return replace(built, draft=database.merge(db, [built.draft], built.traces, job.drafts))
