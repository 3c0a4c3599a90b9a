"""Triage's figures in words, for the command, the debugger and the web page alike."""

from tracekit.compare.releases import Change, Releases
from tracekit.compare.statistics import Rate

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


def compared(change: Change, releases: Releases) -> str:
    def figures(name: str, rate: Rate) -> str:
        interval = rate.interval and " to ".join(map(percent, rate.interval))
        return f"{name}: {rate.count:,} of {rate.n:,}" + (f" ({interval})" if interval else "")

    text = f"{figures(releases.before, change.before)} → {figures(releases.after, change.after)}"
    return text + ", which may be chance" * (change.verdict == "same")
