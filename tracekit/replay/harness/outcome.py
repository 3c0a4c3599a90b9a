"""What came of playing a script to a client."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracekit.analysis.run import Report, check_source
from tracekit.protocol import parts as p
from tracekit.replay.server.conversation import Conversation
from tracekit.replay.server.deadlines import Script, Unchecked, Unmet
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import Settings
from tracekit.trace.source import open_source


@dataclass(frozen=True)
class Outcome:
    problem: str | None = None  # what the client failed to do
    help: str | None = None
    rule: str | None = None  # that describes the whole problem
    unchecked: str | None = None
    started: bool = True  # it got past its setup
    output: str = ""  # the last of what a command printed
    traces: tuple[Path, ...] = ()
    tapped: bool = True  # the client recorded them itself

    def report(self, settings: Settings) -> Report:
        # A browser has the dummy key because we gave it that.
        settings = replace(settings, ignore=(*settings.ignore, "api-key-in-browser"))
        reports = [check_source(open_source(path), settings) for path in self.traces]
        return Report(
            [finding for report in reports for finding in report.findings],
            [skipped for report in reports for skipped in report.not_checked],
        )

    def with_traces(self, conversation: Conversation, folder: Path) -> "Outcome":
        """The client's own, in `folder`, which have its signals; unless they miss a connection."""
        own, setups = (
            sorted(folder.glob("*.jsonl")),
            sum(bool(one.setup) for one in conversation.sessions),
        )
        if own and not conversation.got_signals and _setups(own) >= setups:
            return replace(self, traces=tuple(own))
        buffers = (session.recorder.buffer for session in conversation.sessions)
        paths = dict.fromkeys(buffer.path for buffer in buffers if buffer and buffer.path)
        return replace(self, traces=tuple(path for path in paths if path.exists()), tapped=False)

    def kept_in(self, folder: Path) -> "Outcome":
        if self.traces:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept = (Path(shutil.move(path, folder / path.name)) for path in self.traces)
        return replace(self, traces=tuple(kept))


async def play(script: Script, conversation: Conversation) -> Outcome:
    """The connections are left open."""
    outcome = Outcome()
    try:
        await script.play(conversation)
    except Unmet as problem:
        outcome = Outcome(str(problem), problem.help, problem.rule)
    except Unchecked as reason:
        outcome = Outcome(unchecked=str(reason))
    if conversation.refusal:
        outcome = Outcome(f"The server refused a frame with 1007. {conversation.refusal}")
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
    if finding.rule == "call-lost-on-disconnect":
        closes = (part for event in finding.evidence for part in event.parts)
        return all(part.by == "client" for part in closes if isinstance(part, p.Close))
    return catalogue.named(finding.rule).blames == "client"
