"""What a call must be like to be chosen."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from tracekit.bucket.layout import Window

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# M could be meant as months, and reading it as minutes would make `prune` delete too much.
_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdwSHDW])")
_LOCAL = re.compile(r"(today|yesterday)?[ t]*(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?)?")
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
    def window(self) -> Window:
        return Window(self.since, self.until)


def parse_age(text: str) -> float:
    """In seconds."""
    match = _AGE.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"expected {_EXPECTED_AGE}")
    return float(match[1]) * _SECONDS[match[2].lower()]


def parse_moment(text: str, after: datetime | None = None) -> datetime:
    """An age, a time of day or `yesterday` on this machine's clock, or an ISO 8601 date or time.

    One of the last kind with no offset is in UTC, as `ls` prints it. A time of day is the latest
    that has passed, unless that would not come `after`.
    """
    try:
        if _AGE.fullmatch(text := text.strip()):
            return datetime.now(UTC) - timedelta(seconds=parse_age(text))
        if (match := _LOCAL.fullmatch(text.lower())) and any(match.groups()):
            hour, minute, second = (int(one or 0) for one in match.groups()[1:])
            return _local(match[1], time(hour, minute, second), after)
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            "expected a date or time such as 2026-10-15, 2026-10-15T09:30, 14:00 or yesterday, "
            f"or {_EXPECTED_AGE}"
        ) from None


def _local(day: str | None, clock: time, after: datetime | None) -> datetime:
    now = datetime.now()
    today, yesterday = (
        datetime.combine(now.date() - timedelta(days=back), clock).astimezone(UTC)
        for back in (0, 1)
    )
    if day:
        return today if day == "today" else yesterday
    return today if clock <= now.time() or (after and yesterday <= after) else yesterday


def describe(window: Window) -> str:
    def shown(moment: datetime) -> str:
        text = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
        with suppress(OverflowError, ValueError):
            if (local := moment.astimezone()).utcoffset():
                return f"{text} ({local:%H:%M %Z})"
        return text

    since, until = (moment and shown(moment) for moment in window)
    if since:
        return f"Calls that began from {since} to {until or 'now'}"
    return f"Calls that began before {until}"
