"""Whether a trace is whole, and who vouches for it."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

from tracekit.errors import TracekitError
from tracekit.trace import conversation
from tracekit.trace.format import envelope
from tracekit.trace.format.reader import FileReader
from tracekit.trace.header import predecessor_of
from tracekit.trace.importers.importer import Unrecognised
from tracekit.trace.keys import key_id, parse_key
from tracekit.trace.source import HeaderLost, open_source

_WORST_FIRST = ("altered", "untrusted", "unfinished", "ok")


@dataclass(frozen=True)
class Verdict:
    path: str
    status: Literal["ok", "unfinished", "altered", "untrusted"]
    line: int | None  # the first bad one
    message: str


def verify(path: Path, trusted: Collection[bytes]) -> Verdict:
    """Each file of the conversation, and that each follows the one before. The worst counts."""
    try:
        if not open_source(path).is_trace:
            problem = "a log, not a trace, so it has no chain or signature to verify"
            raise Unrecognised(f"{path}: {problem}")
    except HeaderLost:
        return Verdict(str(path), "altered", 1, "line 1 was altered: the header is gone or damaged")
    readers = [FileReader(file) for file in conversation.files(path)]
    verdicts = [_verdict(reader, trusted) for reader in readers]
    for before, reader in pairwise(readers):
        named = predecessor_of(conversation.header_line(reader.path))
        if before.finished and named and named.link != before.link:
            message = f"it is not the file that {reader.path.name} was written after"
            verdicts.append(Verdict(str(before.path), "altered", before.line_number + 1, message))
    worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))
    if worst.status != "ok":
        return worst
    more = f"; so is what follows it, up to {readers[-1].path.name}" if readers[1:] else ""
    if named := predecessor_of(conversation.header_line(readers[0].path)):
        more += f"; it continues {named.trace_id}, which is not beside it"
    return replace(worst, message=worst.message + more)


def _verdict(reader: FileReader, trusted: Collection[bytes]) -> Verdict:
    path = reader.path
    try:
        deque(reader.batches(), maxlen=0)
    except TracekitError:
        if reader.damage is None:
            raise
    last = reader.line_number + 1
    if reader.damage:
        line, why = reader.damage
        return Verdict(str(path), "altered", line, f"line {line} was altered: {why}")
    if reader.footer is None:
        where = f"in the middle of line {last}" if reader.torn else f"after line {last - 1}"
        message = f"cut short or still open: it ends {where} with no footer, so nothing is signed"
        return Verdict(str(path), "unfinished", last, message)
    footer, chain = reader.footer
    try:
        public = parse_key("signing-public", str(envelope.parse_line(footer).get("public_key")), "")
    except TracekitError:
        public = b""
    if not chain.signed_by(footer, public):
        message = f"altered, and its chain recomputed: the signature on line {last} does not match"
        return Verdict(str(path), "altered", last, message)
    if public not in trusted:
        message = (
            f"line {last} is signed by key {key_id(public)}, which is not trusted: "
            "it is forged, or from another machine whose key you can give to --trust"
        )
        return Verdict(str(path), "untrusted", last, message)
    return Verdict(str(path), "ok", None, f"{last} lines, signed by key {key_id(public)}")
