"""Random steps of each kind. The grammar says whether one can come next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from tracekit.protocol.shape import Json
from tracekit.replay.explore.grammar import RECONNECT, RESULTS, Position, label
from tracekit.replay.scenarios.allowed_tools import Tool
from tracekit.replay.scenarios.steps import Request, Step
from tracekit.replay.server import messages

WORDS = "Let me see."
QUESTION = "One more thing, please."
# Each is past one of the rules' thresholds or short of it, and none is close to one.
PAUSES = (0.05, 0.55, 1.35, 2.65, 11)
GO_AWAYS = (5, 8.5, 30)

_QUIET_FRAMES: tuple[Json, ...] = (
    {},
    messages.content(),
    messages.content(outputTranscription={}),
    messages.content(outputTranscription={"finished": True}),
    messages.content(outputTranscription={"text": " Thank you."}),
    messages.content(modelTurn={"role": "model", "parts": [{"text": "Hm.", "thought": True}]}),
    {"usageMetadata": {"promptTokenCount": 200, "totalTokenCount": 200}},
)


def possible_calls(tools: Sequence[Tool]) -> list[Request]:
    """One for each set of arguments, with the failing ones last. They have no label yet."""
    working = [Request("", tool.name, tool.args) for tool in tools]
    failing = [Request("", one.name, one.failing_args) for one in tools]
    found = working + [request for request in failing if request.args is not None]
    return [request for at, request in enumerate(found) if request not in found[:at]]


@dataclass
class Dice:
    """What a move is made from."""

    random: Random
    calls: Sequence[Request]
    at: Position

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, **probabilities: float) -> tuple[str, ...]:
        return tuple(name for name, chance in probabilities.items() if self.chance(chance))


class Move(NamedTuple):
    weight: float
    make: Callable[[Dice], Step | None]
    optional: bool = True  # some orders go without it


def _say(dice: Dice) -> Step:
    extras = dice.some(usage=0.1, thought=0.12, audio=0.12)
    if dice.chance(0.4):
        return Step("say", WORDS, seconds=1.6, at_once=True, extras=extras)
    return Step("say", WORDS, extras=extras)


def _calls(dice: Dice) -> Step | None:
    if not dice.calls:
        return None
    [count] = dice.random.choices((1, 2, 3), (5, 4, 1))
    chosen = dice.random.choices(dice.calls, k=count)
    first = len(dice.at.labels)
    requests = tuple(replace(one, label=label(first + at)) for at, one in enumerate(chosen))
    return Step("call", requests, extras=dice.some(usage=0.1))


def _call_again(dice: Dice) -> Step | None:
    last = dice.at.last
    return Step("call", last.value, as_part=dice.chance(0.6)) if last and last.requests else None


def _cancel(dice: Dice) -> Step | None:
    labels = [request.label for request in (*dice.at.just_answered, *dice.at.open)]
    if not labels:
        return None
    chosen = dice.random.sample(labels, min(len(labels), 1 + dice.chance(0.35)))
    return Step("cancel", tuple(sorted(chosen, key=labels.index)), may_cross=True)


def _turn(how: str) -> Callable[[Dice], Step]:
    def make(dice: Dice) -> Step:
        speaks = 0 if how == "interrupted" else 0.15
        extras = dice.some(usage=0.5, transcript=speaks * dice.at.playing, audio=speaks)
        return Step("turn", how, extras=extras, one_frame=dice.chance(0.3))

    return make


def _one_of(action: str, *values: object) -> Callable[[Dice], Step]:
    return lambda dice: Step(action, dice.random.choice(values))


MOVES = {
    "caller": Move(6, _one_of("caller", QUESTION), optional=False),
    "say": Move(2.5, _say, optional=False),
    "call": Move(4, _calls, optional=False),
    "results": Move(3, lambda _: RESULTS, optional=False),
    "reconnect": Move(1.5, lambda _: RECONNECT, optional=False),
    "turn ends": Move(1.2, _turn("ends"), optional=False),
    "turn continues": Move(2, _turn("continues")),
    "interrupted": Move(2, _turn("interrupted")),
    "call again": Move(1.5, _call_again),
    "cancel": Move(4, _cancel),
    "pause": Move(2.5, _one_of("pause", *PAUSES[:-1])),
    "long thought": Move(0.3, _one_of("pause", PAUSES[-1])),
    "finish": Move(1, _one_of("finish", 0, 5.5)),
    "handle": Move(1.5, _one_of("handle", "new", "unresumable")),
    "go away": Move(1.5, _one_of("go_away", *GO_AWAYS)),
    "drop": Move(1.5, _one_of("close", 1006, 1006, 1011)),
    "quiet frame": Move(2, _one_of("send", *_QUIET_FRAMES)),
    "generated": Move(1, _one_of("send", messages.content(generationComplete=True))),
    "idle again": Move(2, _one_of("send", messages.content(interactionStatus="IDLE"))),
}
