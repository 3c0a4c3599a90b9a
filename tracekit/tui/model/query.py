"""What the user types to search or to filter."""

import re
from collections.abc import Callable

import orjson

from tracekit.protocol.event import Event
from tracekit.report.events import is_folded, search_words

_TERM = re.compile(r'(-?)((?:"[^"]*"?|[^\s"])+)')

Rules = Callable[[Event], str]  # the names of the findings at an event


class Filter:
    """`closed server|client -"going away"`: every term, and none with a minus. `|` means or."""

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        self._terms = [
            (not minus, words)
            for minus, term in _TERM.findall(self.text.casefold())
            if (words := [word for word in term.replace('"', "").split("|") if word])
        ]

    def passes(self, text: str) -> bool:
        text = text.casefold()
        return all(any(word in text for word in words) == wanted for wanted, words in self._terms)


def filtering(chosen: Filter, rules: Rules) -> Callable[[Event], bool]:
    return _remembered(lambda event: chosen.passes(f"{search_words(event)} {rules(event)}"), rules)


def searching(text: str, rules: Rules) -> Callable[[Event], bool]:
    """A search also looks inside the message."""
    wanted = text.casefold()

    def has_it(event: Event) -> bool:
        message = orjson.dumps(event.body).decode()
        return wanted in f"{search_words(event)} {rules(event)} {message}".casefold()

    return _remembered(has_it, rules)


def _remembered(test: Callable[[Event], bool], rules: Rules) -> Callable[[Event], bool]:
    """Most frames are the same few, so each of those is tested once."""
    known: dict[tuple[bytes, int, str, str], bool] = {}

    def remembered(event: Event) -> bool:
        if rules(event) or not is_folded(event):
            return test(event)
        key = orjson.dumps(event.body), event.conn, event.dir, event.kind
        if key not in known:
            known[key] = test(event)
        return known[key]

    return remembered
