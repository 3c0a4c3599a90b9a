"""What a rule can see, and its timers."""

import heapq
from collections.abc import Callable
from itertools import count

from tracekit.lifecycle.leaving import Played
from tracekit.lifecycle.state import Connection, State
from tracekit.lifecycle.waiting import Waits
from tracekit.protocol.event import Event
from tracekit.protocol.frameworks import BROWSER, FRAMEWORKS, NO_FRAMEWORK
from tracekit.protocol.parts import Close, HangUp, Open, Part
from tracekit.rules.engine.finding import Finding
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.frameworks import RULES_THAT_LISTEN
from tracekit.rules.javascript import need_in_javascript


class StepView:
    """What rules see. The checker moves one instance along the trace, part by part."""

    __slots__ = (
        "_timers_set",
        "_upgrade",
        "after",
        "before",
        "event",
        "explaining",
        "findings",
        "framework",
        "has",
        "last_gap",
        "latest",
        "played",
        "seen",
        "timers",
        "waits",
        "wake",
    )

    event: Event
    before: State
    after: State
    seen: Connection | None  # for a signal: as of the last frame that the app had read

    def __init__(self, state: State) -> None:
        self.before = self.after = state
        self.seen = None
        self.findings: list[Finding] = []
        self.explaining: dict[tuple[Symptom, int], Finding] = {}  # the latest, by connection
        self.has: set[Need] = set()  # the evidence so far
        self.framework = NO_FRAMEWORK  # that the app runs in
        self._upgrade: str | None = None
        self.last_gap: Event | None = None
        self.latest: Event | None = None  # the last event that has a time
        self.timers: list[tuple[float, int, Callable[[], None]]] = []
        self._timers_set = count()
        self.wake = float("inf")
        self.played = Played()  # as it is after this part
        self.waits = Waits()  # as they were before this part

    def opened(self, part: Open) -> None:
        if part.framework in FRAMEWORKS:
            self.framework = FRAMEWORKS[part.framework]
            self._upgrade = self.framework.upgrade_from(part.framework_version)
        elif part.browser:
            self.framework = BROWSER

    def how_to_supply(self, need: Need) -> str:
        return need_in_javascript(need.value) if self.framework.javascript else need.value

    def too_old_for(self, rule: str) -> str | None:
        """Why the app's framework is too old to tell this rule all that it should, if it is."""
        return self._upgrade if rule in RULES_THAT_LISTEN else None

    def connection(self, of: Event) -> Connection:
        """The connection that `of` was on, as it is now."""
        current = self.after.connection
        return current if current.number == of.conn else self.after.others[of.conn]

    def goes_on(self, connection: Connection) -> bool:
        """A log may leave closes out. Then only the newest connection is known to go on."""
        newest = connection.generation == self.after.generations
        return not connection.closed and (newest or connection.opened is not None)

    def replaced(self, connection: Connection) -> bool:
        """Whether the client has opened a newer connection than this one."""
        return self.after.generations > connection.generation and any(
            other.generation > connection.generation and (other.ready or not other.closed)
            for other in self.after.connections
        )

    def hung_up(self, part: Part) -> bool:
        """Whether this part is the client ending the call, as opposed to moving it."""
        was = self.before.connection
        by_client = isinstance(part, HangUp) or (isinstance(part, Close) and part.by == "client")
        return by_client and not (was.closed or self.replaced(was))

    def later(self, start: Event, ms: float, callback: Callable[[], None]) -> None:
        """Call back once the trace reaches `ms` past `start`, with the state just before."""
        if start.t_ms is not None:
            self.call_at(start.t_ms + ms, callback)

    def call_at(self, t_ms: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self.timers, (t_ms, next(self._timers_set), callback))
        self.wake = self.timers[0][0]
