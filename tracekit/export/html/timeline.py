"""The card that the script draws the timeline in, with its player, its totals and its legend."""

from collections.abc import Iterator, Sequence

from tracekit.export.html.findings import Link
from tracekit.export.html.markup import Child, Html, button, card, el, swatch
from tracekit.export.wav import Basis
from tracekit.report.tracks import Lane
from tracekit.text import duration
from tracekit.why.explanation import Explanation

_MEANINGS = {
    "lost": ("lost", "Speech that never reached the caller, or the model"),
    "stale": ("stale", "An old reply that went on after the caller interrupted"),
    "late": ("late", "Speech that your app held back for a second or more"),
    "cut": ("cut off", "The rest of a reply, dropped at an interruption or the hang-up"),
}


def timeline(
    lanes: Sequence[Lane], explanation: Explanation, basis: Basis | None, link: Link
) -> Html:
    """`basis` is None if the page has no audio."""
    about = basis.value if basis else "With no audio, Play only moves the playhead."
    tools = el(
        "div.tools",
        el("p.aside.basis", about),
        el("audio") if basis else None,
        button("play", "Play", "Play or pause (Space)"),
        el("span.clock"),
        el(
            "span.group",
            button("zoom-out", "−", "Zoom out (-)", aria_label="Zoom out"),
            button("zoom-fit", "Fit", "Show the whole call (0)"),
            button("zoom-in", "+", "Zoom in (+)", aria_label="Zoom in"),
        ),
    )
    label = "Timeline. The left and right arrow keys step, and + and - zoom."
    plot = el("div.plot", tabindex=0, role="group", aria_label=label)
    names = el("div.names", (el("div", lane.name, title=lane.about) for lane in lanes))
    return card(
        ".timeline",
        "Timeline",
        el("noscript", el("p.note", "The timeline and the events need JavaScript.")),
        el("div.lanes", names, plot, el("div.tip", hidden=True)),
        el("footer", _totals(explanation, link), _legend(lanes)),
        aside=tools,
    )


def _totals(explanation: Explanation, link: Link) -> Iterator[Html]:
    if waits := explanation.waits:
        shares = (
            el(
                "a.share",
                swatch(f"wait.{share.owner}"),
                f"{share.name} {duration(share.ms)}",
                href=link(share.longest.seq),
                title="Go to its longest wait",
            )
            for share in waits
        )
        total = duration(sum(share.ms for share in waits))
        yield el("p.waits", el("b", f"The caller waited {total}"), shares)
    if explanation.setup:
        yield el("p.setup", el("b", "Setup"), " ", el("span", explanation.setup))


def _legend(lanes: Sequence[Lane]) -> Html:
    names: dict[str, dict[str, None]] = {}
    for lane in lanes:
        names.setdefault(lane.about, {})[lane.name] = None
    entries: list[tuple[Child, str]] = [(", ".join(one), about) for about, one in names.items()]
    entries += (((swatch(kind), name), about) for kind, (name, about) in _MEANINGS.items())
    entries.append(("Red band", "The step of the cause at the top of the page"))
    return el(
        "details.legend",
        el("summary", "What the lanes show. A ~ marks an estimate"),
        el("dl", ((el("dt", name), el("dd", about)) for name, about in entries)),
    )
