"""What a call's rows need from its events themselves, gathered as they go by in hashed form."""

import hashlib
from collections.abc import Iterator

from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields
from tracekit.protocol.event import Event
from tracekit.protocol.runs import Run
from tracekit.protocol.shape import Json, fold
from tracekit.protocol.values import TOKEN, fingerprint
from tracekit.trace.redaction.private_values import RESULT_KEYS

SETUP, CALLED = "setup has ", "called "  # how each kind of trait starts
_MOST_TRAITS, _LONGEST_VALUE = 300, 60


class Particulars:
    def __init__(self) -> None:
        self.finished = True
        self.has_frames = False
        self.searchable = True  # False once a large value has been stored as one digest
        self.values: set[int] = set()
        self.traits: set[str] = set()
        self.closes: list[Json] = []
        self.last: Event | None = None
        self.last_ms: float | None = None
        self._lives: dict[int, list[float]] = {}  # each connection's first time and its last

    @property
    def oldest_connection_ms(self) -> float | None:
        return max((last - first for first, last in self._lives.values()), default=None)

    def connection_ms(self, event: Event | None) -> float | None:
        """The age of its connection when it came."""
        if event is None or event.t_ms is None or event.conn not in self._lives:
            return None
        first, last = self._lives[event.conn]
        return min(event.t_ms, last) - first

    def observe(self, item: Event | Run) -> None:
        t_ms = item.times[-1] if isinstance(item, Run) else item.t_ms
        on_the_wire = isinstance(item, Run) or item.dir in ("client", "server")
        self.has_frames |= on_the_wire
        if t_ms is not None:
            self.last_ms = t_ms
            if on_the_wire:
                self._lives.setdefault(item.conn, [t_ms, t_ms])[1] = t_ms
        if isinstance(item, Event):
            self._observe(item)

    def _observe(self, event: Event) -> None:
        has_tool_data = False
        for part in event.parts:
            if isinstance(part, p.NoFooter):
                self.finished = False
                return
            if isinstance(part, p.Close):
                close = {"closed_by": part.by, "close_code": part.code}
                self.closes.append(close | {"reason": event.body.get("reason") or None})
            elif isinstance(part, p.Setup):
                self._add_traits(*_settings(event.body))
            elif isinstance(part, p.ToolCall):
                self._add_traits(f"{CALLED}{part.name}")
            has_tool_data |= isinstance(part, p.ToolCall | p.ToolResponse)
        self.last = event
        if has_tool_data and event.is_frame:
            self._add_values(tool_values(event.body))
        elif event.dir == "app" and not event.is_frame:
            self._add_values(filter(TOKEN.search, tool_values(event.body, inside=True)))

    def _add_traits(self, *traits: str) -> None:
        self.traits.update(traits[: max(0, _MOST_TRAITS - len(self.traits))])

    def _add_values(self, forms: Iterator[str]) -> None:
        for form in set(forms):
            self.searchable &= not form.startswith('"<json:')
            self.values.add(value_id(form))


def value_id(form: str) -> int:
    return int.from_bytes(hashlib.sha256(form.encode()).digest()[:8], signed=True)


def tool_values(value: object, inside: bool = False) -> Iterator[str]:
    """The JSON text of each value and key in the arguments and results that a message holds."""
    if isinstance(value, dict):
        for name, child in value.items():
            if inside and name not in RESULT_KEYS:  # a tool may use a value as a key
                yield fingerprint(name)
            yield from tool_values(child, inside or fold(name) in ("args", "response"))
    elif isinstance(value, list):
        for child in value:
            yield from tool_values(child, inside)
    elif inside and value is not None:
        yield fingerprint(value)


def _settings(setup: Json) -> Iterator[str]:
    for path, value in setup_fields.fields_of(setup).items():
        if path == ("model",) or (path[:2] == setup_fields.FUNCTIONS and len(path) > 3):
            continue
        name = SETUP + setup_fields.label(path)
        yield name
        if value == {} or path == setup_fields.HANDLE:
            continue
        text = value if isinstance(value, str) else fingerprint(value)
        if len(text) > _LONGEST_VALUE:
            text = f"<{hashlib.sha256(text.encode()).hexdigest()[:8]}>"
        yield f"{name}={text}"
