"""What a call must be like to be chosen."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tracekit.bucket.layout import Days

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# M could be meant as months, and reading it as minutes would make `prune` delete too much.
_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdwSHDW])")
_EXPECTED_AGE = "a number and s, m (minutes), h, d or w, such as 30d"


@dataclass(frozen=True)
class Filters:
    """A call must pass each filter, and passes one with several values by matching any of them."""

    tags: tuple[tuple[str, str], ...] = ()  # each key is a filter of its own
    since: datetime | None = None
    until: datetime | None = None
    rules: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    limit: int | None = None  # the newest so many of those that pass the rest

    def __bool__(self) -> bool:
        return self != Filters()

    @property
    def days(self) -> Days:
        return Days((self.since or datetime.min).date(), (self.until or datetime.max).date())


def parse_age(text: str) -> float:
    """In seconds."""
    match = _AGE.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"expected {_EXPECTED_AGE}")
    return float(match[1]) * _SECONDS[match[2].lower()]


def parse_moment(text: str) -> datetime:
    """An age, or an ISO 8601 date or time. One with no offset is in UTC, as `ls` prints it."""
    try:
        if _AGE.fullmatch(text.strip()):
            return datetime.now(UTC) - timedelta(seconds=parse_age(text))
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"expected a date or time such as 2026-10-15 or 2026-10-15T09:30, or {_EXPECTED_AGE}"
        ) from None
