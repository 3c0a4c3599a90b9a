"""Random moves, each of one step or a few. The grammar leaves out those that cannot happen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, TypeAlias

from tracekit.protocol.shape import Json
from tracekit.replay.explore.grammar import RECONNECT, RESULTS, Position, label
from tracekit.replay.model import messages
from tracekit.replay.scenarios.allowed_tools import Tool
from tracekit.replay.scenarios.steps import Request, Step

WORDS = "Let me see."
QUESTION = "One more thing, please."
# Each is past one of the rules' thresholds or short of it, and none is close to one.
PAUSES = (0.05, 0.55, 1.35, 2.65, 11)
GO_AWAYS = (5, 8.5, 30)

_EMPTY_FRAMES: tuple[Json, ...] = ({}, messages.content())
_TRANSCRIPTS = tuple(
    messages.content(outputTranscription=one) for one in ({}, {"finished": True}, {"text": " OK."})
)
_THOUGHT = messages.content(modelTurn={"role": "model", "parts": [{"text": "Hm", "thought": True}]})
_IDLE_AGAIN = messages.content(interactionStatus="IDLE")
_CALLER = Step("caller", QUESTION)
_BURST = Step("say", WORDS, seconds=1.6, at_once=True)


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


Steps: TypeAlias = Sequence[Step]


class Move(NamedTuple):
    weight: float
    make: Callable[[Dice], Steps]
    optional: bool = True  # some orders go without it


def _one_of(action: str, *values: object) -> Callable[[Dice], Steps]:
    return lambda dice: [Step(action, dice.random.choice(values))]


def _say(dice: Dice) -> Steps:
    step = _BURST if dice.chance(0.4) else Step("say", WORDS)
    return [replace(step, extras=dice.some(thought=0.1, audio=0.1))]


def _calls(dice: Dice) -> Steps:
    if not dice.calls:
        return []
    [count] = dice.random.choices((1, 2, 3), (5, 5, 1))
    chosen = dice.random.choices(dice.calls, k=count)
    first = len(dice.at.labels)
    requests = tuple(replace(one, label=label(first + at)) for at, one in enumerate(chosen))
    again = [Step("call", requests, as_part=dice.chance(0.6))] * dice.chance(0.1)
    return [Step("call", requests), *again]


def _cancel(dice: Dice) -> Steps:
    labels = [request.label for request in (*dice.at.just_answered, *dice.at.open)]
    chosen = dice.random.sample(labels, min(len(labels), dice.random.choice((1, 1, 2, 3))))
    return [Step("cancel", tuple(sorted(chosen, key=labels.index)), may_cross=True)]


def _turn(how: str) -> Callable[[Dice], Steps]:
    def make(dice: Dice) -> Steps:
        speaks = 0 if how == "interrupted" else 0.25
        extras = dice.some(usage=0.5, transcript=speaks, audio=speaks)
        return [Step("turn", how, extras=extras, one_frame=dice.chance(0.35))]

    return make


def _talk_over(dice: Dice) -> Steps:
    """A barge-in with audio queued: in mid-sentence, after generationComplete or after the turn."""
    generated = Step("send", messages.content(generationComplete=True))
    before = dice.random.choice(([], [generated], [Step("turn", "ends")], _turn("continues")(dice)))
    return [_BURST, *before, *_turn("interrupted")(dice), Step("pause", PAUSES[1])]


def _answer(dice: Dice) -> Steps:
    """The whole answer, and often a frame that trails it."""
    trailing = (*_EMPTY_FRAMES, *_TRANSCRIPTS, _TRANSCRIPTS[-1], _IDLE_AGAIN)
    after = _one_of("send", *trailing)(dice) if dice.chance(0.55) else []
    return [_CALLER, RESULTS, *_say(dice), *_turn("ends")(dice), *after]


def _go_away(dice: Dice) -> Steps:
    """By itself, as a call begins, or with a call that is still running when the time is up."""
    go_away, calls = _one_of("go_away", *GO_AWAYS)(dice), _calls(dice)
    late = [Step("go_away", GO_AWAYS[0]), Step("pause", PAUSES[3]), *calls, RECONNECT]
    return dice.random.choice((go_away, go_away, [*calls, *go_away], late))


def _cancelled_request(dice: Dice) -> Steps:
    calls = _calls(dice)
    labels = tuple(request.label for step in calls[:1] for request in step.requests)
    cancel = Step("cancel", labels, may_cross=True)
    return [_CALLER, RESULTS, *_say(dice), *calls, Step("turn", "continues"), cancel]


_drop = _one_of("close", 1006, 1006, 1011)

MOVES = {
    "caller": Move(8, lambda _: [_CALLER], optional=False),
    "say": Move(1.5, _say, optional=False),
    "call": Move(6, _calls, optional=False),
    "results": Move(2.5, lambda _: [RESULTS], optional=False),
    "reconnect": Move(1, lambda _: [RECONNECT], optional=False),
    "turn ends": Move(1, _turn("ends"), optional=False),
    "turn continues": Move(2, _turn("continues")),
    "interrupted": Move(1.5, _turn("interrupted")),
    "talk over": Move(2, _talk_over),
    "cancel": Move(6, _cancel),
    "pause": Move(2, _one_of("pause", *PAUSES[:-1])),
    "long thought": Move(0.25, _one_of("pause", PAUSES[-1])),
    "finish": Move(0.7, _one_of("finish", 0, 0, 5.5)),
    "handle": Move(1.2, _one_of("handle", "new", "unresumable")),
    "go away": Move(1.5, _go_away),
    "drop": Move(0.9, _drop),
    "bare frame": Move(1.2, _one_of("send", *_EMPTY_FRAMES, *_TRANSCRIPTS, _THOUGHT)),
}

# A client that is left busy by one event is often put right by the next. So the last event before
# the final silence is chosen by itself.
ENDINGS = (
    Move(6, _answer),
    Move(1, lambda dice: [_CALLER, RESULTS, *_say(dice), *_turn("interrupted")(dice)]),
    Move(1, lambda dice: [_CALLER, RESULTS, *_say(dice), *_drop(dice)]),
    Move(0.7, _cancelled_request),
    Move(1.5, lambda _: []),
)
