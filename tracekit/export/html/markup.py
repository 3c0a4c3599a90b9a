"""HTML elements. Any `str` given to one is text, so nothing from a trace can become markup."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple, TypeAlias

from tracekit.text import plain

_VOID = {"input", "meta", "link"}
_SIGNS = {"error": "✕", "warning": "!", "info": "i", "ok": "✓", "skipped": "–"}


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


def card(selector: str, title: str, *children: Child, aside: Child = None) -> Html:
    return el(f"section.card{selector}", el("header", el("h2", title), aside), children)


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
