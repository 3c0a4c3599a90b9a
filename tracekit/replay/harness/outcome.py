"""What came of playing a script to a client."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tracekit.analysis.run import Report, check_source
from tracekit.capture.places import stack
from tracekit.capture.recorder import writer
from tracekit.protocol.places import Place
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.deadlines import Script, Unchecked, Unmet
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.rules.engine.symptoms import Symptom
from tracekit.settings import Settings
from tracekit.trace.conversation import files
from tracekit.trace.folder import walk
from tracekit.trace.source import open_source


@dataclass(frozen=True)
class Outcome:
    problem: str | None = None  # what the client failed to do
    help: str | None = None
    unchecked: str | None = None
    started: bool = True  # it got past its setup
    output: str = ""  # the last of what a command printed
    traces: tuple[Path, ...] = ()
    tapped: bool = True  # the client recorded them itself
    kind: str | None = None  # of the problem: crash, refused-frame, or the script's own name for it
    exception: str | None = None  # the type of what a client crashed with, if that is known
    at: tuple[Place, ...] = ()  # and where
    observed: Any = None  # what the script returned
    why_real_time: str | None = field(default=None, compare=False)  # None on the virtual clock
    disturbed: str | None = field(default=None, compare=False)  # see `Clock.disturbed`

    @property
    def virtual(self) -> bool:
        return self.why_real_time is None

    def report(self, settings: Settings) -> Report:
        settings = for_a_rerun(settings)
        return Report.joined([check_source(open_source(path), settings) for path in self.traces])

    def with_traces(self, conversation: Conversation, folder: Path) -> "Outcome":
        """The client's own, in `folder`, which have its signals; unless they miss a connection."""
        sessions = conversation.sessions
        own = tuple(walk(folder)) if folder.is_dir() else ()
        buffers = [one.recorder.buffer for one in sessions if one.recorder and one.recorder.buffer]
        if not buffers:
            return replace(self, traces=own, tapped=bool(own) and not conversation.got_signals)
        writer.flush(*buffers, seconds=conversation.timeout)
        setups = sum(bool(one.setup) for one in sessions)
        if own and not conversation.got_signals and _setups(own) >= setups:
            return replace(self, traces=own)
        paths = dict.fromkeys(buffer.path for buffer in buffers if buffer.path)
        return replace(self, traces=tuple(path for path in paths if path.exists()), tapped=False)

    def crashed_with(self, error: BaseException) -> "Outcome":
        error = stack.first_of(error)
        return replace(self, exception=type(error).__name__, at=tuple(stack.raised(error)))

    def delete_traces(self) -> None:
        for file in [file for path in self.traces for file in files(path)]:
            file.unlink()

    def kept_in(self, folder: Path) -> "Outcome":
        if self.traces:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in [file for path in self.traces for file in files(path)]:
            shutil.move(file, folder / file.name)
        return replace(self, traces=tuple(folder / path.name for path in self.traces))


def for_a_rerun(settings: Settings) -> Settings:
    """A browser has the dummy key because we gave it that."""
    return replace(settings, ignore=(*settings.ignore, *catalogue.showing(Symptom.EXPOSED_KEY)))


async def play(script: Script, conversation: Conversation) -> Outcome:
    """The connections are left open."""
    try:
        outcome = Outcome(observed=await script.play(conversation))
    except Unmet as unmet:
        outcome = Outcome(str(unmet), unmet.help, kind=unmet.kind, observed=unmet.observed)
    except Unchecked as reason:
        outcome = Outcome(unchecked=str(reason), observed=reason.observed)
    if refusal := conversation.refusal:
        problem = f"The server refused a frame with {refusal.code}. {refusal.reason}"
        outcome = Outcome(problem, kind="refused-frame", observed=outcome.observed)
    return replace(outcome, started=any(session.ready for session in conversation.sessions))


def _setups(paths: Sequence[Path]) -> int:
    written = (path for path in paths if path.stat().st_size)
    return sum(event.kind == "setup" for path in written for event in open_source(path).events())


def failing(report: Report, fail_on: str) -> list[Finding]:
    """The client's findings of that severity or above."""
    if fail_on == "never":
        return []
    own = filter(is_clients, report.findings)
    return [finding for finding in own if finding.severity.at_least(Severity(fail_on))]


def is_clients(finding: Finding) -> bool:
    """False for what the server did, which no client can help."""
    return finding.blames in ("client", "framework")
