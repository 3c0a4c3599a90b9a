"""Whether a trace may be shipped yet, and what the rules make of it."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from tracekit.analysis.run import Analysis, Report
from tracekit.errors import TracekitError
from tracekit.index.rows import fault_rows, session_row
from tracekit.protocol.shape import Json
from tracekit.rules.engine.rule import Severity
from tracekit.settings import Settings
from tracekit.trace import conversation
from tracekit.trace.header import predecessor_of
from tracekit.trace.source import open_source
from tracekit.trace.writers import writer_is_alive

# For a trace that does not say who is writing it. No Live connection stays silent for this long.
ABANDONED_AFTER_S = 15 * 60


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


@dataclass(frozen=True)
class CheckedCall:
    analysis: Analysis
    report: Report
    finished: bool
    # Its earlier files have been shipped and deleted, so what the rules see is not the whole call.
    is_rest: bool

    @classmethod
    def read(cls, files: list[Path], settings: Settings) -> "CheckedCall":
        analysis = Analysis(open_source(files[0]), settings).run()
        is_rest = predecessor_of(conversation.header_line(files[0])) is not None
        return cls(analysis, analysis.report(), conversation.is_signed(files[-1]), is_rest)

    @property
    def is_healthy(self) -> bool:
        quiet = all(finding.severity == Severity.INFO for finding in self.report.findings)
        return quiet and self.finished and not self.is_rest

    @property
    def may_resume(self) -> bool:
        return self.analysis.state.connection.has_handle

    def is_in_sample(self, share: float) -> bool:
        """By its id alone, so that every shipper decides alike."""
        digest = hashlib.sha256(self.analysis.source.trace_id.encode()).digest()
        return int.from_bytes(digest[:8]) < share * 2**64

    def record(self) -> Json:
        """What is kept of a call that is only counted."""
        session = session_row(self.analysis, self.report, self.finished) | {"path": None}
        faults = fault_rows(self.analysis, self.report)
        return session | {"faults": [fault | {"path": None} for fault in faults]}
