"""Wording shared by everything that talks to a person."""

import re

# Control characters, line separators and direction overrides. Joiners stay: Bengali needs them.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
)


def plain(text: str, limit: int | None = None) -> str:
    """`text` as one line that cannot steer a terminal, cut to `limit` characters."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def duration(ms: float | None) -> str:
    if ms is None:
        return "?"
    return f"{ms:.0f} ms" if abs(ms) < 999.5 else f"{ms / 1000:.1f} s"


def dollars(usd: float) -> str:
    return f"${usd:,.4f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
