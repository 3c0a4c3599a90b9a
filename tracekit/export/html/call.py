"""One call on a page."""

import os
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import orjson

from tracekit.export.html import findings, tables, verdict
from tracekit.export.html.data import lanes_of, steps_data, timeline_data
from tracekit.export.html.document import packed
from tracekit.export.html.markup import Child, Html, button, card, el, prose
from tracekit.export.html.sound import sound
from tracekit.export.html.timeline import timeline
from tracekit.export.wav import Basis, NoAudio
from tracekit.report import code, sections
from tracekit.report.feed import Feed
from tracekit.report.transcript import transcript
from tracekit.settings import Settings
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.source import open_source
from tracekit.why.scan import ExplainedScan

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
        self.scan = ExplainedScan(feed, settings).finished()
        self.name = sections.trace_name(path, source.trace_id)
        self.why_silent: str | None = None
        self._audio: bytes | None = None
        self._basis: Basis | None = None
        try:
            if with_content:
                self._audio, self._basis = sound(source, self.scan)
        except NoAudio as error:
            self.why_silent = str(error)
        named = [one.at for one in self.scan.explanation.suspects[:1]]
        named += (one.cause.at for one in self.scan.diagnoses)
        places = (place for at in named for place in at[:1])
        self._with_source = with_content and any(map(code.locate, places))
        self._with_words = with_content and stores_content
        held = self._audio, self._with_words, self._with_words, self._with_source
        self.holds = set(compress(CONTENT, held))

    def html(
        self, number: int | None = None, back: str = "", causes: Iterable[verdict.Cause] = ()
    ) -> Html:
        """`number` is its place on a page of several, and `back` the name of that page's list.

        `causes` are those of which it is the example there.
        """
        scan, prefix = self.scan, "#" if number is None else f"#call={number}&"

        def link(seq: int) -> str:
            return f"{prefix}step={seq}"

        said, lanes = transcript(scan) if self._with_words else [], lanes_of(scan)
        leads, source = [*enumerate(verdict.leads(scan, causes))], self._with_source
        return el(
            "article.view.call",
            self._facts(back),
            (verdict.verdict(scan, lead, at, link, source) for at, lead in leads),
            [el("p.assumed", el("b", "Assumed "), prose(one.text)) for one in scan.assumed],
            timeline(lanes, scan.explanation, self._basis, link),
            # With scripts on, this is skipped as text, and the script adds it once the first screen
            # is drawn. So a long call opens as fast as a short one.
            el(
                "noscript.below",
                tables.transcript(scan, said, link) if said else None,
                el("div.columns.inspector", _event_list(), _step()),
                (
                    findings.other_findings(scan, lead.diagnosis, at, link, source)
                    for at, lead in leads
                ),
                tables.waits(scan, link),
                tables.calls(scan, link),
                el("div.columns", tables.latency(scan, link), tables.cost(scan, link)),
                self._not_checked() if leads[0][1].suspect else None,
            ),
            packed("timeline", orjson.dumps(timeline_data(scan, lanes))),
            packed("steps", orjson.dumps(steps_data(scan))),
            packed("audio", self._audio) if self._audio else None,
            data_call=number,
            hidden=number is not None,
            tabindex=-1,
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

    def _not_checked(self) -> Child:
        if not self.scan.not_checked:
            return None
        return card(".skipped", "Not checked", el("ul", findings.not_checked(self.scan)))


def _field(name: str, label: str, title: str) -> Html:
    """A browser must not fill it in again, since the list would then disagree with it."""
    plain = {"type": "text", "spellcheck": "false", "autocomplete": "off"}
    return el(f"input.{name}", placeholder=label, aria_label=label, title=title, **plain)


def _event_list() -> Html:
    none = el("option", "No breakpoint")
    words = "Lines with all these words. a|b is either, and -a leaves lines out"
    return card(
        ".events",
        "Events",
        el(
            "div.tools",
            _field("filter", "Filter", words),
            _field("go", "Go to", "Type a step such as 17, or a time such as 2.5s"),
            el("select.breakpoint", none, aria_label="Breakpoint", autocomplete="off"),
        ),
        el(
            "div.tools",
            _field("search", "Search", "Text in a line, its findings or its message"),
            el("span.aside.matches", role="status"),
            el(
                "span.group",
                button("previous-match", "↑", "Previous match (N)", aria_label="Previous match"),
                button("next-match", "↓", "Next match (n)", aria_label="Next match"),
            ),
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
            button("back", "←", "Step back (←)", aria_label="Step back"),
            button("forward", "→", "Step forward (→)", aria_label="Step forward"),
        ),
    )
