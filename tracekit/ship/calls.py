"""Whether a trace may be shipped yet, and what the rules make of it."""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tracekit.analysis.run import Analysis, Report
from tracekit.bucket import ids, layout
from tracekit.bucket.objects import ObjectStore, write_private
from tracekit.errors import TracekitError
from tracekit.index.records import record_of
from tracekit.index.rows import Row, TraceRows
from tracekit.lifecycle.outcome import Outcome
from tracekit.rules.engine.finding import Severity
from tracekit.settings import Settings
from tracekit.trace import conversation, keys
from tracekit.trace.header import predecessor_of, read_header
from tracekit.trace.source import open_source
from tracekit.trace.writers import writer_is_alive

# For a trace that does not say who is writing it. No Live connection stays silent for this long.
ABANDONED_AFTER_S = 15 * 60
_THROWAWAY_KEY = keys.Keys.throwaway().digest


def require_shippable(files: list[Path], with_content: bool) -> None:
    """Sealing adds an encrypted copy. It hides nothing that the content level keeps in clear."""
    for file in files:
        source = open_source(file, alone=True)
        if not source.is_trace:
            raise TracekitError(f"{file}: a raw log is never shipped; `tracekit import` redacts it")
        if (content := source.header.content) != "hashed" and not with_content:
            raise TracekitError(
                f"{file}: a `{content}` trace holds what was said, unsealed; record at `hashed` "
                "with --seal-to, or give --with-content to ship it as it is"
            )


def is_over(last_file: Path) -> bool:
    """Whether it was finished, or the process that was writing it has died."""
    if conversation.is_signed(last_file):
        return True
    alive = writer_is_alive(last_file)
    return idle_seconds(last_file) > ABANDONED_AFTER_S if alive is None else not alive


def idle_seconds(file: Path) -> float:
    return time.time() - file.stat().st_mtime


def key_of(file: Path) -> str:
    return layout.trace_key(read_header(file, conversation.header_line(file)))


@dataclass(frozen=True)
class CheckedCall:
    analysis: Analysis
    report: Report
    outcome: Outcome | None  # None for marks that came after the call had been sampled out
    record: Row
    # Its earlier files were sampled out and deleted, so what the rules see is not the whole call.
    is_rest: bool
    stored_events: int  # how many came from earlier files that the store has

    @classmethod
    def read(
        cls, files: list[Path], settings: Settings, store: ObjectStore | None = None
    ) -> "CheckedCall":
        """A call that has gone on since it was shipped is read whole, with what `store` has."""
        before = predecessor_of(conversation.header_line(files[0]))
        with _with_earlier(files, store if before else None) as whole:
            trace = TraceRows(whole[0], settings, _digest_key, earlier_known=True)
            record = record_of(trace, key_of(whole[0]), len(whole), settings)
        stored = before.seq if before and len(whole) > len(files) else 0
        return cls(trace.analysis, trace.report, trace.outcome, record, trace.is_rest, stored)

    @property
    def is_healthy(self) -> bool:
        quiet = all(finding.severity == Severity.INFO for finding in self.report.findings)
        ended_well = self.outcome in (Outcome.COMPLETED, None)
        return quiet and ended_well and bool(self.record["finished"])

    @property
    def may_resume(self) -> bool:
        return self.analysis.state.connection.has_handle

    def is_in_sample(self, share: float) -> bool:
        """By its id alone, so that every shipper decides alike."""
        digest = hashlib.sha256(str(self.record["trace_id"]).encode()).digest()
        return int.from_bytes(digest[:8]) < share * 2**64


@contextmanager
def _with_earlier(files: list[Path], store: ObjectStore | None) -> Iterator[list[Path]]:
    earlier, key = {}, key_of(files[0])
    for part in reversed(range(1, layout.part_of(key))):
        found, data = ids.read_part(store, *layout.call_of(key), part) if store else (key, None)
        if data is None:
            break
        earlier[found] = data
    if not earlier:
        yield files
        return
    with tempfile.TemporaryDirectory(prefix=".whole-", dir=files[0].parent) as scratch:
        for found, data in earlier.items():
            write_private(Path(scratch, Path(found).name), data)
        for file in files:
            copy = shutil.copy(file, Path(scratch, Path(key_of(file)).stem))
        yield conversation.files(Path(copy))


def _digest_key() -> bytes:
    """Only for a trace that is not `hashed`. With none, whoever reads it makes its rows again."""
    return keys.stored_key("digest") or _THROWAWAY_KEY
