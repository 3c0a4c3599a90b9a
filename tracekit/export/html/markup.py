"""HTML elements. Any `str` given to one is text, so nothing from a trace can become markup."""

import re
from collections.abc import Iterable
from html import escape
from typing import NamedTuple, TypeAlias

from tracekit.text import plain

_VOID = {"input", "meta", "link"}
_CODE = re.compile("`([^`]+)`")
_SIGNS = {"error": "✕", "warning": "!", "info": "i", "suspect": "?", "ok": "✓", "skipped": "–"}


class Html(NamedTuple):
    source: str


Child: TypeAlias = "Html | str | Iterable[Child] | None"


def el(selector: str, *children: Child, **attributes: object) -> Html:
    """`el("p.note", "text", aria_label="x")`. An attribute that is None or False is left out."""
    tag, *classes = selector.split(".")
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{"" if value is True else _text(str(value))}"'
        for name, value in ({"class": " ".join(classes) or None} | attributes).items()
        if value is not None and value is not False
    )
    end = "" if tag in _VOID else f"{joined(children).source}</{tag}>"
    return Html(f"<{tag}{written}>{end}")


def joined(child: Child) -> Html:
    if isinstance(child, Html):
        return child
    if isinstance(child, str):
        return Html(_text(child))
    return Html("".join(joined(one).source for one in child or ()))


def badge(kind: str, text: str) -> Html:
    """It has a shape, a sign and a word, so that colour is never the only difference."""
    return el(
        f"span.severity.{kind}", el(f"span.sign.{kind}", _SIGNS[kind], aria_hidden="true"), text
    )


def headline(kind: str, label: str, sentence: str, *more: Child) -> Html:
    return el(
        "section.verdict", el("p.labels", badge(kind, label)), el("h1.message", sentence), more
    )


def prose(text: str) -> Child:
    """A message or a fix, in which `code` is set as such."""
    return [el("code", one) if at % 2 else one for at, one in enumerate(_CODE.split(text))]


def card(selector: str, title: str, *children: Child, aside: Child = None, **more: object) -> Html:
    return el(f"section.card{selector}", el("header", el("h2", title), aside), children, **more)


def button(name: str, text: str, title: str, **attributes: object) -> Html:
    return el(f"button.{name}", text, type="button", title=title, **attributes)


def swatch(kind: str) -> Html:
    """A key to a colour on the timeline or in a plot."""
    square = el(f"path.span.{kind}", d="M.5 .5h11v11h-11z")
    return el("svg.swatch", square, width=12, height=12, aria_hidden="true")


def scrolling(label: str, *children: Child) -> Html:
    """A box that the keyboard can scroll."""
    return el("div.scrolling", children, tabindex=0, role="group", aria_label=label)


def table(label: str, headings: Iterable[Child], rows: Iterable[Iterable[Child]]) -> Html:
    head = el("thead", el("tr", (el("th", name, scope="col") for name in headings)))
    body = el("tbody", (el("tr", (el("td", cell) for cell in row)) for row in rows))
    return scrolling(label, el("table", head, body))


def fraction(part: float, whole: float) -> str:
    """For SVG attributes: the content security policy allows no `style`."""
    return f"{100 * part / whole if whole else 0:.2f}%"


def _text(text: str) -> str:
    return escape(plain(text))
