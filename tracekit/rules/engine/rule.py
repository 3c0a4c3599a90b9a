"""What a rule is, what it can see, and what it reports."""

import heapq
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain, count, zip_longest
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection, State
from tracekit.lifecycle.steady import Steady
from tracekit.lifecycle.waiting import Waits
from tracekit.protocol.event import Event
from tracekit.protocol.parts import Close, HangUp, MicAudio, ModelAudio, Part
from tracekit.protocol.places import Place
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.frameworks import Advice
from tracekit.text import duration, plain

IN_PART = "in part; "

_Handler = TypeVar("_Handler", bound=Callable[..., None])

Side: TypeAlias = Literal["client", "framework", "server", "recorder"]


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    def at_least(self, other: "Severity") -> bool:
        order = list(Severity)
        return order.index(self) >= order.index(other)


class Cause(NamedTuple):
    """The finding, in the same trace, that explains another."""

    rule: str
    seq: int


class Links(NamedTuple):
    """What `causes` needs to know of a finding."""

    shows: tuple[Symptom, ...] = ()
    explains: tuple[Symptom, ...] = ()
    call: int | None = None  # the number of the call that it is about
    note: str = ""  # the end of its message, which it need not repeat after its cause


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    path: str
    trace_id: str
    seq: int
    t_ms: float | None
    message: str
    help: str
    related: tuple[int, ...]
    inferred: bool = False
    evidence: tuple[Event, ...] = field(default=(), repr=False, compare=False)
    at: tuple[Place, ...] = ()  # in the app's code, the most telling first
    caused_by: Cause | None = None
    blames: Side = field(default="client", repr=False, compare=False)
    # The code that the service closes with over this, if it is known to refuse it.
    refusal: int | None = field(default=None, repr=False, compare=False)
    links: Links = field(default=Links(), repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class NotChecked:
    rule: str
    path: str
    reason: str
    need: str | None = None  # the `Need.key` of what the trace lacks; None if it is a gap
    in_part: bool = False  # the rule could look for some forms of its fault

    @property
    def advice(self) -> str:
        """The reason without the words that `in_part` stands for."""
        return self.reason.removeprefix(IN_PART)


class Step:
    """What rules see. The checker moves one instance along the trace, part by part."""

    __slots__ = (
        "_timers_set",
        "after",
        "before",
        "event",
        "explaining",
        "findings",
        "framework",
        "has",
        "last_gap",
        "latest",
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
        self.framework: str | None = None  # that the app runs in
        self.last_gap: Event | None = None
        self.latest: Event | None = None  # the last event that has a time
        self.timers: list[tuple[float, int, Callable[[], None]]] = []
        self._timers_set = count()
        self.wake = float("inf")
        self.waits = Waits()  # as they were before this part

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


def on(*kinds: type[Part | Steady], steady: bool = True) -> Callable[[_Handler], _Handler]:
    """Have a rule's method called with each part of these kinds.

    Most audio frames are steady (see `lifecycle.steady`), and a rule that wants each of them slows
    every check down. So a method for `MicAudio` or `ModelAudio` should either do without them,
    with `steady=False`, or have a second method beside it that takes them at once, `@on(Steady)`.
    """

    def subscribe(method: _Handler) -> _Handler:
        method.kinds = kinds  # type: ignore[attr-defined]
        method.steady = steady and not {MicAudio, ModelAudio}.isdisjoint(kinds)  # type: ignore[attr-defined]
        return method

    return subscribe


def at(event: Event) -> str:
    return f"at step {event.seq}" if event.t_ms is None else f"at {duration(event.t_ms)}"


def places(*events: Event | None) -> tuple[Place, ...]:
    """The first place of each event, then the second of each, and so on."""
    ranked = zip_longest(*(event.at for event in events if event))
    return tuple(dict.fromkeys(filter(None, chain.from_iterable(ranked))))


class Rule:
    """One fault. A subclass's docstring says what it checks and why that matters.

    `{threshold}` in it stands for the default of `threshold_ms`.
    """

    name: ClassVar[str]
    severity: ClassVar[Severity]
    help: ClassVar[str]
    bad: ClassVar[str]
    good: ClassVar[str]
    blames: ClassVar[Side] = "client"  # unless the finding says otherwise
    needs: ClassVar[tuple[Need, ...]] = ()  # silent without these
    wants: ClassVar[tuple[Need, ...]] = ()  # sees only some forms without these
    threshold_ms: float = 0  # 0: it has none
    gap_proof: ClassVar[bool] = False  # rests only on events that are there
    rests_on_timing: ClassVar[bool] = False  # a busy machine can cause it in a correct client
    on_request: ClassVar[bool] = False  # it runs only when a flag asks for it
    refusable: ClassVar[bool] = False  # its findings can have a `refusal`
    in_framework: ClassVar[Mapping[str, Advice]] = {}  # in place of `help`, by framework
    shows: ClassVar[tuple[Symptom, ...]] = ()
    explains: ClassVar[tuple[Symptom, ...]] = ()  # what other findings may show because of it
    handlers: ClassVar[dict[type[Part | Steady], list[str]]]  # method names, from their `on`
    frame_by_frame: ClassVar[bool]  # it wants steady frames, and cannot take them at once

    def __init_subclass__(cls) -> None:
        cls.handlers = {}
        for name, method in vars(cls).items():
            for kind in getattr(method, "kinds", ()):
                cls.handlers.setdefault(kind, []).append(name)
        wants_steady = any(getattr(method, "steady", False) for method in vars(cls).values())
        cls.frame_by_frame = wants_steady and Steady not in cls.handlers

    def __init__(self, step: Step) -> None:
        self.step = step
        self.misled_by: Event | None = None

    def provisional(self) -> Iterable[Finding | None]:
        """What stands only if the trace ends here. It may grow, so change nothing.

        Anything that later events cannot take back goes through `report` as soon as it is known.
        """
        return ()

    def report(self, event: Event, message: str, *related: Event | None, **details: Any) -> None:
        self.emit(self.finding(event, message, *related, **details))

    def emit(self, finding: Finding | None) -> None:
        if finding:
            self.step.findings.append(finding)
            self.step.explaining.update(
                ((symptom, finding.evidence[-1].conn), finding)
                for symptom in finding.links.explains
            )

    def finding(
        self,
        event: Event,
        message: str,
        *related: Event | None,
        severity: Severity | None = None,
        inferred: bool = False,
        since: int | None = None,
        help: str | None = None,
        blames: Side | None = None,
        refusal: int | None = None,
        culprit: Event | None = None,
        call: Call | None = None,
        note: str = "",
        shows: tuple[Symptom, ...] | None = None,
        explains: tuple[Symptom, ...] | None = None,
        in_framework: Mapping[str, Advice] | None = None,
    ) -> Finding | None:
        """None if events were lost after `since`, by default the earliest one given.

        `culprit` is more evidence, whose place in the app's code is the most telling. `call`
        is the one that it is about. The other details stand in for the class's own.
        """
        by_seq = {one.seq: one for one in (*related, culprit, event) if one is not None}
        gap = self.step.last_gap
        if gap and not self.gap_proof and gap.seq > (min(by_seq) if since is None else since):
            self.misled_by = gap
            return None
        advice = self.in_framework if in_framework is None else in_framework
        if own := advice.get(self.step.framework or ""):
            help, blames = own.help, "framework" if own.its_fault else blames
        return Finding(
            rule=self.name,
            severity=severity or self.severity,
            path="",
            trace_id="",
            seq=event.seq,
            t_ms=event.t_ms,
            message=plain(message + note, 600),
            help=help or self.help,
            related=tuple(seq for seq in sorted(by_seq) if seq != event.seq),
            inferred=inferred,
            evidence=tuple(by_seq[seq] for seq in sorted(by_seq)),
            at=tuple(dict.fromkeys((*places(culprit), *places(event, *related)))),
            blames=blames or self.blames,
            refusal=refusal,
            links=Links(
                self.shows if shows is None else shows,
                self.explains if explains is None else explains,
                call.number if call else None,
                note,
            ),
        )
