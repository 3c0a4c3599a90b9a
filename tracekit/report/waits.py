"""Where the caller's time went, and how the prompt grew."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tracekit.lifecycle.cost import Charge
from tracekit.lifecycle.moments import Owner
from tracekit.lifecycle.silences import Ending, Silence, Wait
from tracekit.report import code
from tracekit.report.sections import Table
from tracekit.text import duration, plain

_OWNERS = {
    Owner.APP: "your app",
    Owner.DETECTION: "turn detection",
    Owner.MODEL: "model",
    Owner.MODEL_AFTER_TOOL: "model after a tool",
    Owner.TOOL: "tool",
    Owner.BLOCKED_LOOP: "blocked loop",
    Owner.CONNECTION: "connecting",
    Owner.RECONNECTION: "reconnecting",
    Owner.PLAYBACK: "playback",
}
ENDINGS = {
    Ending.REPLY: "the model's speech",
    Ending.CALLER_SPOKE: "the caller's next words",
    Ending.MODEL_FINISHED: "the end of the model's turn",
    Ending.HANG_UP: "the hang-up",
    Ending.DISCONNECT: "the lost connection",
    Ending.TRACE_END: "the end of the trace",
}


class Share(NamedTuple):
    """All the waits of one owner, with each tool an owner of its own."""

    owner: Owner
    tool: str | None
    waits: list[Wait]

    @property
    def ms(self) -> float:
        return sum(wait.ms for wait in self.waits)

    @property
    def longest(self) -> Wait:
        return max(self.waits, key=lambda wait: wait.ms)

    @property
    def name(self) -> str:
        return f"tool {plain(self.tool, 60)}" if self.tool else _OWNERS[self.owner]


def shares(silences: Iterable[Silence]) -> list[Share]:
    """The largest first."""
    found: dict[tuple[Owner, str | None], Share] = {}
    for wait in (wait for silence in silences for wait in silence.waits):
        key = wait.owner, wait.tool if wait.owner is Owner.TOOL else None
        found.setdefault(key, Share(*key, [])).waits.append(wait)
    return sorted(found.values(), key=lambda share: -share.ms)


def waits_table(silences: Sequence[Silence]) -> Table:
    rows = [
        (duration(one.start_ms), duration(one.ms), _owners(one), ENDINGS[one.ended_by])
        for one in silences
    ]
    estimated = any(wait.estimated for one in silences for wait in one.waits)
    return Table(
        ("Wait from", "lasted", "owned by", "ended by"),
        rows,
        [one.waits[0].seq for one in silences],
        "~ The server did not say when it noticed the end of speech." * estimated,
    )


def prompt_sizes(charges: Iterable[Charge]) -> list[tuple[int, int]]:
    """For each turn that reported its usage: the step, and the tokens that the model was given."""
    sizes: Counter[int] = Counter()
    for charge in charges:
        if charge.direction == "in":
            sizes[charge.seq] += charge.tokens
    return [*sizes.items()]


def _owners(silence: Silence) -> str:
    return ", ".join(map(_part, [one for one in silence.waits if one.ms >= 1] or silence.waits))


def _part(wait: Wait) -> str:
    name = Share(wait.owner, wait.tool if wait.owner is Owner.TOOL else None, []).name
    place = f" at {code.label(wait.at[0])}" if wait.at else ""
    return f"{name} {'~' * wait.estimated}{duration(wait.ms)}{place}"
