"""What a rule reports."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, TypeAlias

from tracekit.protocol.event import Event
from tracekit.protocol.places import Place
from tracekit.rules.engine.symptoms import Symptom

IN_PART = "in part; "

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
