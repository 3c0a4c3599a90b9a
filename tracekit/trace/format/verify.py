"""Whether a trace is whole, and who vouches for it."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tracekit.errors import TracekitError
from tracekit.trace import lines
from tracekit.trace.format import envelope
from tracekit.trace.format.reader import TraceReader
from tracekit.trace.keys import key_id, parse_key
from tracekit.trace.source import Unrecognised, open_source


@dataclass(frozen=True)
class Verdict:
    path: str
    status: Literal["ok", "unfinished", "altered", "untrusted"]
    line: int | None  # the first bad one
    message: str


def verify(path: Path, trusted: Collection[bytes]) -> Verdict:
    if not _is_trace(path):
        return Verdict(str(path), "altered", 1, "line 1 was altered: the header is gone or damaged")
    reader = TraceReader(path)
    try:
        deque(reader.events(), maxlen=0)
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


def _is_trace(path: Path) -> bool:
    """False for a trace that has lost its header. Any other file is refused."""
    linked = b',"link":"' in lines.opening(path)
    try:
        if open_source(path).is_trace:
            return True
    except Unrecognised:
        if not linked:
            raise
    if not linked:
        raise Unrecognised(f"{path}: a log, not a trace, so it has no chain or signature to verify")
    return False
