"""Triage's figures in words, for the command, the debugger and the web page alike."""

from tracekit.compare.overall import Shift
from tracekit.compare.releases import Change, Releases
from tracekit.compare.statistics import Rate
from tracekit.compare.traits import Trait
from tracekit.text import dollars, duration

_BARS = "▁▂▃▄▅▆▇█"


def percent(share: float | None) -> str:
    return f"{share:.2%}" if share and share < 0.01 else f"{share or 0:.1%}"


def trend_bars(trend: list[float | None]) -> str:
    """Blank where there was no call, and a dot where no call had the fault."""
    most = max(filter(None, trend), default=1)
    return "".join(
        " " if share is None else _BARS[round(share / most * 7)] if share else "·"
        for share in trend
    ).rstrip()


def shared(trait: Trait) -> str:
    ours, theirs = percent(trait.group.rate), percent(trait.healthy.rate)
    return f"{trait.text} ({ours} of these calls, {theirs} of healthy ones)"


def shifted(shift: Shift, releases: Releases) -> str:
    spell = duration if shift.unit == "ms" else dollars
    sides = zip(releases[1:3], (shift.before, shift.after), strict=True)
    return " → ".join(f"{name}: p50 {spell(p50)}, p95 {spell(p95)}" for name, (p50, p95) in sides)


def compared(change: Change, releases: Releases) -> str:
    def figures(name: str, rate: Rate) -> str:
        interval = rate.interval and " to ".join(map(percent, rate.interval))
        return f"{name}: {rate.count:,} of {rate.n:,}" + (f" ({interval})" if interval else "")

    text = f"{figures(releases.before, change.before)} → {figures(releases.after, change.after)}"
    return text + ", which may be chance" * (change.verdict == "same")
