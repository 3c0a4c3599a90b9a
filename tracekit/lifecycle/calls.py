"""Action records.

"The model is idle", "the tool succeeded" and "the caller was told" are three answers, kept in
`idle`, `outcome` and `confirmed`. Each moment is the event that showed it, or None.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from rpds import HashTrieMap

from tracekit.protocol.event import Event

Outcome = Literal["success", "failure"]


class Stage(StrEnum):
    ACKNOWLEDGED = "ACKNOWLEDGED"
    EXECUTING = "EXECUTING"
    RESULT_RECEIVED = "RESULT_RECEIVED"
    CONFIRMED = "CONFIRMED"
    CANCELLED = "CANCELLED"
    TIMED_OUT = "TIMED_OUT"
    LOST = "LOST"


class Effect(StrEnum):
    NONE = "none"
    COMMITTED = "committed"
    NEEDS_RECONCILING = "needs_reconciling"
    RECONCILED = "reconciled"


class Tally(NamedTuple):
    """Running counts. A call keeps two readings, so a turn's end need not visit every call."""

    turn_completes: int = 0
    idles: int = 0
    interruptions: int = 0
    new_turns: int = 0


class Call(NamedTuple):
    number: int
    id: str | None
    name: str
    args: str | None
    generation: int  # of the connection that issued it
    interaction: int
    issued: Event
    tally_at_issue: Tally
    awaits_twin: bool | None  # whether it came as a part, until it has come the other way too
    redelivered: bool = False  # the server sent it more than once
    shares_id: bool = False  # another call had the same id while both were open
    tally_at_end: Tally | None = None
    acknowledged: Event | None = None
    started: Event | None = None
    finished: Event | None = None
    task: Event | None = None  # the latest report of the task that works on it, while it is open
    interim: Event | None = None
    response: Event | None = None  # the first final one
    outcome: Outcome | None = None
    cancelled: Event | None = None
    timed_out: Event | None = None
    lost: Event | None = None
    idle: Event | None = None
    confirmed: Event | None = None
    confirmed_outcome: str | None = None
    committed: Event | None = None
    reconciled: Event | None = None  # once every key that it committed is
    unreconciled: frozenset[str | None] = frozenset()  # keys

    @property
    def label(self) -> str:
        return f"{self.name} {self.id or f'#{self.number}'}"

    @property
    def is_open(self) -> bool:
        return self.tally_at_end is None

    @property
    def confirmation_inferred(self) -> bool:
        return self.confirmed is not None and self.confirmed.dir != "app"

    @property
    def abandoned(self) -> Event | None:
        return self.cancelled or self.timed_out or self.lost

    @property
    def stage(self) -> Stage:
        if self.cancelled:
            return Stage.CANCELLED
        if self.timed_out:
            return Stage.TIMED_OUT
        if self.lost:
            return Stage.LOST
        if self.confirmed:
            return Stage.CONFIRMED
        if self.response or self.finished:
            return Stage.RESULT_RECEIVED
        return Stage.EXECUTING if self.started or self.interim else Stage.ACKNOWLEDGED

    @property
    def effect(self) -> Effect:
        if self.reconciled:
            return Effect.RECONCILED
        if self.committed:
            return Effect.NEEDS_RECONCILING if self.abandoned else Effect.COMMITTED
        return Effect.NONE

    def while_out(self, now: Tally) -> Tally:
        """What happened between the call and its end, or `now` if it is still open."""
        end = self.tally_at_end or now
        return Tally(
            *(after - before for before, after in zip(self.tally_at_issue, end, strict=True))
        )


@dataclass(frozen=True, slots=True)
class CallTable:
    """Every call so far, numbered from 1, in persistent maps: an update copies nothing."""

    _calls: HashTrieMap[int, Call] = field(default_factory=HashTrieMap)
    _aliases: HashTrieMap[tuple[str, str | None], int] = field(default_factory=HashTrieMap)

    def __len__(self) -> int:
        return len(self._calls)

    def __iter__(self) -> Iterator[Call]:
        return (self._calls[number] for number in range(1, len(self) + 1))

    def __getitem__(self, number: int) -> Call:
        return self._calls[number]

    def latest(self, count: int = 32) -> list[Call]:
        return [
            self._calls[number] for number in range(max(0, len(self) - count) + 1, len(self) + 1)
        ]

    def find(self, by: str, value: str | None) -> Call | None:
        """The latest call that was filed under this alias."""
        number = self._aliases.get((by, value)) if value else None
        return None if number is None else self._calls[number]

    def with_id(self, call_id: str | None, generation: int) -> Call | None:
        """Ids can start again on a new connection, so that connection's own call comes first."""
        return self.find(f"id on {generation}", call_id) or self.find("id", call_id)

    def put(self, call: Call, *aliases: tuple[str, str | None]) -> CallTable:
        filed = self._aliases
        for alias in aliases:
            filed = filed.insert(alias, call.number)
        return CallTable(self._calls.insert(call.number, call), filed)

    def add(self, call: Call) -> CallTable:
        own = f"id on {call.generation}"
        return self.put(call, ("id", call.id), (own, call.id), ("name", call.name))
