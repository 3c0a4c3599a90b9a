"""The file around a page: its style, its script, and a policy that allows nothing else."""

import base64
import gzip
import hashlib
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from tracekit._version import __version__
from tracekit.export.files import drafted
from tracekit.export.html.markup import Html, el, joined

# Each after those that it imports.
_SCRIPTS = (
    *("dom", "steps", "shapes", "timeline", "search", "events", "inspector", "player", "keys"),
    *("call", "router", "preferences", "main"),
)
_STYLES = ("base", "findings", "timeline", "details", "overview", "print")
_MODULE_SYNTAX = re.compile(r"^import [^;]*;\n|^export |/\*\*.*?\*/\s*", re.MULTILINE | re.DOTALL)

_KEYS = {
    "← k": "Step back. In the event list, also ↑ and PgUp",
    "→ j": "Step forward. In the event list, also ↓ and PgDn",
    ", .": "One frame back and forward",
    "Home End": "First and last event",
    "e E  t T  c C": "Next and previous finding, turn, call",
    "g": "Go to a step or a time",
    "Space  > <": "Play or pause; faster, slower",
    "b  r R": "Choose a breakpoint; run forward or back to it",
    "/": "Filter events: all of these words. a|b is either, and -a leaves lines out",
    "f  n N": "Search lines, findings and messages; next and previous match",
    "Enter": "Open or close a run of frames",
    "1 2 3 4": "Go to the fix, the message, the calls, the latencies",
    "+ - 0": "Zoom in, out, and show the whole call. Drag to pan",
    "y Y": "Copy the event or the finding",
    "d": "Light or dark",
    "Esc": "Leave a field, clear the filter, or go back to the list of calls",
}


def packed(name: str, data: bytes) -> Html:
    """Data for the script. As base64, nothing in it can end the element that holds it."""
    text = base64.b64encode(gzip.compress(data, 6, mtime=0)).decode()
    return el("script", Html(text), type="application/gzip", data_name=name)


def write(out: Path, title: str, views: Iterable[Html], holds: str) -> None:
    """The first of `views` is the one that opens. `holds` says what is in the file."""
    script = _MODULE_SYNTAX.sub("", "".join(_asset(f"script/{name}.js") for name in _SCRIPTS))
    style = "".join(_asset(f"style/{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        "img-src data:; media-src blob:; base-uri 'none'; form-action 'none'"
    )
    head = el(
        "head",
        el("meta", charset="utf-8"),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("meta", name="generator", content=f"tracekit {__version__}"),
        el("title", f"{title} · tracekit"),
        el("link", rel="icon", href="data:,"),
        el("style", Html(style)),
        el("script", Html(script), type="module"),
    )
    start = f'<!doctype html>\n<html lang="en">{head.source}<body>{_top_bar(holds).source}<main>'
    with drafted(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(start)
        file.writelines(view.source for view in views)
        file.write(f"</main>{joined(_help()).source}</body></html>\n")


def _top_bar(holds: str) -> Html:
    bars = (el("rect", x=x, y=9 - h / 2, width=3, height=h, rx=1.5) for x, h in _LOGO)
    return el(
        "header.top",
        el("span.brand", el("svg", bars, width=18, height=18, aria_hidden="true"), "tracekit"),
        el("p.holds", holds),
        el("button", "Theme", id="theme", type="button", title="Light or dark (d)"),
        el("button", "Keys", id="show-keys", type="button", title="Keyboard shortcuts (?)"),
    )


_LOGO = ((0, 6), (5, 16), (10, 10), (15, 4))


def _help() -> Html:
    entries = (
        (el("dt", (el("kbd", key) for key in keys.split())), el("dd", job))
        for keys, job in _KEYS.items()
    )
    close = el("button", "Close", id="hide-keys", type="button")
    title = el("header", el("h2", "Keys", id="keys-title"), close)
    return el("dialog", title, el("dl", entries), id="keys", aria_labelledby="keys-title")


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
