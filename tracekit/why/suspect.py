"""A lead on why a call went wrong."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from tracekit.protocol.places import Place
from tracekit.rules.engine.symptoms import Symptom

UNANSWERED_CALL = (Symptom.NO_ANSWER, Symptom.TOOL_RAISED, Symptom.CALL_DROPPED, Symptom.CALL_LOST)
_MOST_NAMED = 4


class Weight(IntEnum):
    """Suspects are ranked by this."""

    FAINT = 0  # healthy calls have it too, so it counts only if something else is wrong
    POSSIBLE = 1
    SYMPTOM = 2  # it certainly went wrong, and something else may be the reason
    DIFFERENT = 3  # from a healthy call
    LIKELY = 4
    CERTAIN = 5


class Suspect(NamedTuple):
    weight: Weight
    message: str
    help: str | None = None
    seq: int | None = None
    at: tuple[Place, ...] = ()
    rule: str | None = None  # if it is a finding
    covered_by: tuple[Symptom, ...] = ()  # a finding that shows one of these says the same


def listed(names: Sequence[str], last: str = "and") -> str:
    """As in a sentence, and of a bounded length."""
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def out_of(count: int, total: int, things: str) -> str:
    """Such as ` (2 of 3 turns)`, or nothing if there was only one."""
    return f" ({count} of {total} {things})" if total > 1 else ""
