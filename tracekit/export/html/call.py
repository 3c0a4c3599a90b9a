"""One call on a page."""

import os
from itertools import compress
from pathlib import Path

import orjson

from tracekit.export.html import findings, tables
from tracekit.export.html.data import steps_data, timeline_data
from tracekit.export.html.document import packed
from tracekit.export.html.markup import Child, Html, card, el
from tracekit.export.html.sound import sound
from tracekit.export.wav import NoAudio
from tracekit.report import code, sections
from tracekit.report.feed import Feed
from tracekit.report.scan import Scan
from tracekit.settings import Settings
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.source import open_source

CONTENT = ("audio", "what was said", "tool data", "source code")


class CallView:
    """Without `with_content` it is made from hashed events, so it cannot hold any more."""

    def __init__(
        self, path: Path, settings: Settings, with_content: bool = False, key: str | None = None
    ) -> None:
        source = open_source(path, key if with_content else None)
        stores_content = source.unsealed or source.header.content != "hashed"
        redactor = Redactor(os.urandom(32))  # so that its digests match nothing outside the page
        if not source.is_trace:
            source.header = redactor.header(source.header)
        feed = Feed(source, redactor=redactor if stores_content and not with_content else None)
        self.scan = Scan(feed, settings).finished()
        self.name = sections.trace_name(path, source.trace_id)
        self.why_silent: str | None = None
        self._audio: bytes | None = None
        timeline = self.scan.timeline
        length_ms = timeline.end_ms - timeline.start_ms if timeline.timed else 0
        try:
            self._audio = sound(source, length_ms) if with_content else None
        except NoAudio as error:
            self.why_silent = str(error)
        places = (place for one in self.scan.diagnoses for place in one.cause.at[:1])
        self._with_source = with_content and any(map(code.locate, places))
        self._with_words = with_content and stores_content
        held = self._audio, self._with_words, self._with_words, self._with_source
        self.holds = set(compress(CONTENT, held))

    def html(self, number: int | None = None, back: str = "") -> Html:
        """`number` is its place on a page of several, and `back` the name of that page's list."""
        scan, prefix = self.scan, "#" if number is None else f"#call={number}&"

        def link(seq: int) -> str:
            return f"{prefix}step={seq}"

        said = sections.transcript(scan) if self._with_words else []
        return el(
            "article.view.call",
            self._facts(back),
            findings.verdict(scan, link, self._with_source),
            [el("p.assumed", el("b", "Assumed "), one.text) for one in scan.assumed],
            self._timeline(),
            # With scripts on, this is skipped as text, and the script adds it once the first screen
            # is drawn. So a long call opens as fast as a short one.
            el(
                "noscript.below",
                tables.transcript(scan, said, link) if said else None,
                el("div.columns.inspector", _event_list(), _step()),
                findings.other_findings(scan, link, self._with_source),
                tables.calls(scan, link),
                el("div.columns", tables.latency(scan, link), tables.cost(scan, link)),
                self._not_checked(),
            ),
            packed("timeline", orjson.dumps(timeline_data(scan))),
            packed("steps", orjson.dumps(steps_data(scan))),
            packed("audio", self._audio) if self._audio else None,
            data_call=number,
            hidden=number is not None,
        )

    def _facts(self, back: str) -> Html:
        summary = self.scan.analysis.summary()
        sound_file, integrity = self.scan.feed.integrity
        return el(
            "p.facts",
            el("a", f"← {back}", href="#") if back else None,
            el("b", self.name),
            (el("span", fact) for fact in sections.facts(summary)),
            None if sound_file else el("span.damaged", f"This trace is incomplete: {integrity}"),
        )

    def _timeline(self) -> Html:
        tools = el(
            "div.tools",
            el("audio", controls=True, aria_label="The call's audio") if self._audio else None,
            _button("play", "Play", "Play or pause (Space)", hidden=bool(self._audio)),
            el("span.clock"),
            el(
                "span.group",
                _button("zoom-out", "−", "Zoom out (-)", aria_label="Zoom out"),
                _button("zoom-fit", "Fit", "Show the whole call (0)"),
                _button("zoom-in", "+", "Zoom in (+)", aria_label="Zoom in"),
            ),
        )
        label = "Timeline. The left and right arrow keys step, and + and - zoom."
        plot = el("div.plot", tabindex=0, role="group", aria_label=label)
        needs_script = el("noscript", el("p.note", "The timeline and the events need JavaScript."))
        lanes = el("div.lanes", el("div.names"), plot, el("div.tip", hidden=True))
        return card(".timeline", "Timeline", needs_script, lanes, aside=tools)

    def _not_checked(self) -> Child:
        if not (self.scan.not_checked and self.scan.fault):
            return None
        return card(".skipped", "Not checked", el("ul", findings.not_checked(self.scan)))


def _button(name: str, text: str, title: str, **attributes: object) -> Html:
    return el(f"button.{name}", text, type="button", title=title, **attributes)


def _field(name: str, label: str) -> Html:
    return el(f"input.{name}", type="text", placeholder=label, aria_label=label, spellcheck="false")


def _event_list() -> Html:
    breakpoints = el("select.breakpoint", el("option", "No breakpoint"), aria_label="Breakpoint")
    return card(
        ".events",
        "Events",
        el(
            "div.tools",
            _field("filter", "Filter"),
            _field("search", "Search"),
            _field("go", "Go to"),
            breakpoints,
        ),
        el("div.list", el("div.rows"), tabindex=0, role="listbox", aria_label="Events"),
        aside=el("p.aside.count"),
    )


def _step() -> Html:
    headings = (el("th", name, scope="col") for name in ("State", "On the wire", "Your app"))
    return card(
        ".step",
        "Step",
        el("p.line", role="status"),
        el("table.state", el("thead", el("tr", headings)), el("tbody")),
        el("h3", "Message ", el("span.place")),
        el("pre.body", tabindex=0, role="group", aria_label="Message"),
        aside=el(
            "span.group",
            _button("back", "←", "Step back (←)", aria_label="Step back"),
            _button("forward", "→", "Step forward (→)", aria_label="Step forward"),
        ),
    )
