"""Which of the model's turns each `turnComplete` ends."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event


class TurnEnded(NamedTuple):
    event: Event
    number: int  # of the model's turn in the trace, from 1
    interrupted: bool

    @property
    def words(self) -> str:
        return f"ends {'the interrupted ' * self.interrupted}turn {self.number}"


def turn_ends(events: Iterable[Event]) -> Iterator[TurnEnded]:
    number, interrupted = 0, set()
    for event in events:
        for part in event.parts:
            if isinstance(part, p.Interrupted):
                interrupted.add(event.conn)
            elif isinstance(part, p.ModelAudio | p.ToolCall | p.Setup):
                interrupted.discard(event.conn)  # so it came after the end of its turn
            elif isinstance(part, p.TurnEnd) and part.complete:
                number += 1
                yield TurnEnded(event, number, event.conn in interrupted)
                interrupted.discard(event.conn)
