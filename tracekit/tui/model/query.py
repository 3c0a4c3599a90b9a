"""What the user types to search or to filter."""

import re
from collections.abc import Callable

import orjson

from tracekit.protocol.event import Event
from tracekit.report.events import is_folded, search_words

_TERM = re.compile(r'(-?)(?:"([^"]+)"|(\S+))')


class Filter:
    """`tool -audio "user turn"`: any of the words, and none of those with a minus."""

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        terms = [(bool(minus), a or b) for minus, a, b in _TERM.findall(self.text.casefold())]
        self._include = [word for excluded, word in terms if not excluded]
        self._exclude = [word for excluded, word in terms if excluded]

    def passes(self, text: str) -> bool:
        text = text.casefold()
        wanted = not self._include or any(word in text for word in self._include)
        return wanted and not any(word in text for word in self._exclude)


def filtering(chosen: Filter) -> Callable[[Event], bool]:
    return _remembered(lambda event: chosen.passes(search_words(event)))


def searching(text: str) -> Callable[[Event], bool]:
    """A search also looks inside the message."""
    wanted = text.casefold()
    return _remembered(
        lambda event: (
            wanted in f"{search_words(event)} {orjson.dumps(event.body).decode()}".casefold()
        )
    )


def _remembered(test: Callable[[Event], bool]) -> Callable[[Event], bool]:
    """Frames of a stream share their bodies, which the scan keeps alive: each is tested once."""
    known: dict[tuple[int, int, str], bool] = {}

    def remembered(event: Event) -> bool:
        key = id(event.body), event.conn, event.dir
        if key in known:
            return known[key]
        if is_folded(event):
            known[key] = test(event)
            return known[key]
        return test(event)

    return remembered
