"""Finds a known error in pasted text: a close line, a traceback or a log, from Python or Node."""

import re
from itertools import islice
from typing import NamedTuple

from tracekit.rules.close_causes import reasons
from tracekit.rules.close_causes.reasons import Reason

LONGEST = 4 << 20  # bytes

_COLOURS = re.compile(r"\x1b\[[0-9;]{0,30}m")
_NAMES = r"OK\b|going away|abnormal|invalid (?:frame )?payload|policy|message too|internal error"
_BEFORE_CODE = (
    r"(?:clos(?:e|ing)\w{0,6}|code|apierror|disconnect(?:ed)?|failed)"
    r"(?:\W{1,3}(?:with|status|by|code|server|event)){0,3}"
)
_CODE = re.compile(
    rf"(?:^|\b(?P<verb>received|sent)|{_BEFORE_CODE})\W{{0,6}}(?P<code>10[01]\d)\b"
    r"(?![.,:]\d| ?(?:bytes|ms|[km]b|frames|chunks|samples|tokens)\b)"
    rf"|\b(?P<named>10[01]\d)(?= None\.|\W{{1,3}}(?:{_NAMES}))",
    re.IGNORECASE,
)
_NO_REASON = re.compile(r" ?(\([a-z ]+\))? ?(;|$)")
_REFUSED_HANDSHAKE = re.compile(
    r"(?:rejected websocket connection: http|unexpected server response:) (\d{3})", re.IGNORECASE
)
_ABOUT_LIVE = re.compile(r"websocket|bidi|genai[./\\]live|gemini\W?live|\w-live\b|live\W?api", re.I)
_REASON_LENGTH = 250
_MOST_CODES = 1000


class Found(NamedTuple):
    code: int | None
    reason: Reason


def find_error(text: str) -> Found | None:
    """The first fault in the text, since later errors tend to follow from it."""
    text = " ".join(_COLOURS.sub("", text).split())  # logs wrap a reason over several lines
    if (refused := _REFUSED_HANDSHAKE.search(text)) and (
        reason := reasons.by_reason(f"HTTP {refused[1]}")
    ):
        return Found(None, reason)
    harmless = None
    for match in islice(_CODE.finditer(text), _MOST_CODES):
        code = int(match["code"] or match["named"])
        after = text[match.end() : match.end() + _REASON_LENGTH]
        if code == 1011 and match["verb"] and _is_own_exit(text, match, after):
            harmless = harmless or Found(code, reasons.ORDINARY_EXIT)
        elif code == 1000:
            harmless = harmless or Found(code, reasons.BY_CODE[code])
        elif reason := reasons.by_reason(after) or _reason_field(text) or reasons.BY_CODE.get(code):
            return Found(code, reason)
    is_live = reasons.OWN_WORDING.search(text) or (not harmless and _ABOUT_LIVE.search(text))
    reason = reasons.by_reason(text, bool(is_live))
    return Found(None, reason) if reason else harmless


def _is_own_exit(text: str, match: re.Match[str], after: str) -> bool:
    """websockets writes `sent 1011 (internal error); then received 1011 (internal error)`."""
    is_echo = text.endswith("then ", 0, match.start())
    return is_echo or (match["verb"].lower() == "sent" and _NO_REASON.match(after) is not None)


def _reason_field(text: str) -> Reason | None:
    """Node prints a CloseEvent's reason before its code, or long after."""
    fields = re.findall(r"reason\W{1,6}(.{1,150})", text, re.IGNORECASE)
    return next(filter(None, map(reasons.by_reason, fields[:20])), None)
