"""Random moves, each of one step or a few. The grammar leaves out those that cannot happen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Literal, NamedTuple, TypeAlias

from tracekit.protocol.shape import Json
from tracekit.replay.explore.grammar import FOR_GOOD, RECONNECT, RESULTS, START, Position
from tracekit.replay.model import messages
from tracekit.replay.script import steps as s
from tracekit.replay.script.tools import Tool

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
CALLER = s.Ask(QUESTION)
_BURST = s.Say(WORDS, seconds=1.6, at_once=True)


def possible_calls(tools: Sequence[Tool]) -> list[s.Request]:
    """One for each set of arguments, with the failing ones last. They have no label yet."""
    working = [s.Request("", tool.name, tool.args) for tool in tools]
    failing = [s.Request("", one.name, one.failing_args) for one in tools]
    found = working + [request for request in failing if request.args is not None]
    return [request for at, request in enumerate(found) if request not in found[:at]]


@dataclass
class Dice:
    """What a move is made from."""

    random: Random
    calls: Sequence[s.Request]
    at: Position

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, **probabilities: float) -> tuple[str, ...]:
        return tuple(name for name, chance in probabilities.items() if self.chance(chance))


Made: TypeAlias = Sequence[s.Step]


class Move(NamedTuple):
    weight: float
    make: Callable[[Dice], Made]
    optional: bool = True  # some orders go without it


def _one_of(kind: Callable[[Any], s.Step], *values: object) -> Callable[[Dice], Made]:
    return lambda dice: [kind(dice.random.choice(values))]


def _say(dice: Dice) -> Made:
    step = _BURST if dice.chance(0.4) else s.Say(WORDS)
    return [replace(step, extras=dice.some(thought=0.1, audio=0.1))]


def _calls(dice: Dice) -> Made:
    if not dice.calls:
        return []
    [count] = dice.random.choices((1, 2, 3), (5, 5, 1))
    chosen = dice.random.choices(dice.calls, k=count)
    first = len(dice.at.labels)
    requests = tuple(replace(one, label=s.label(first + at)) for at, one in enumerate(chosen))
    again = [s.CallTools(requests, as_part=dice.chance(0.6))] * dice.chance(0.1)
    return [s.CallTools(requests), *again]


def _cancel(dice: Dice) -> Made:
    labels = [request.label for request in (*dice.at.just_answered, *dice.at.open)]
    chosen = dice.random.sample(labels, min(len(labels), dice.random.choice((1, 1, 2, 3))))
    return [s.Cancel(tuple(sorted(chosen, key=labels.index)), may_cross=True)]


def _turn(how: Literal["continues", "ends", "interrupted"]) -> Callable[[Dice], Made]:
    def make(dice: Dice) -> Made:
        speaks = 0 if how == "interrupted" else 0.25
        extras = dice.some(usage=0.5, transcript=speaks, audio=speaks)
        return [s.EndTurn(how, extras=extras, one_frame=dice.chance(0.35))]

    return make


def _talk_over(dice: Dice) -> Made:
    """A barge-in with audio queued: in mid-sentence, after generationComplete or after the turn."""
    generated = s.Send(messages.content(generationComplete=True))
    before = dice.random.choice(([], [generated], [s.EndTurn("ends")], _turn("continues")(dice)))
    return [_BURST, *before, *_turn("interrupted")(dice), s.Pause(PAUSES[1])]


def _answer(dice: Dice) -> Made:
    """The whole answer, and often a frame that trails it."""
    trailing = (*_EMPTY_FRAMES, *_TRANSCRIPTS, _TRANSCRIPTS[-1], _IDLE_AGAIN)
    after = _one_of(s.Send, *trailing)(dice) if dice.chance(0.55) else []
    return [CALLER, RESULTS, *_say(dice), *_turn("ends")(dice), *after]


def _go_away(dice: Dice) -> Made:
    """By itself, as a call begins, or with a call that is still running when the time is up."""
    go_away, calls = _one_of(s.GoAway, *GO_AWAYS)(dice), _calls(dice)
    late = [s.GoAway(GO_AWAYS[0]), s.Pause(PAUSES[3]), *calls, RECONNECT]
    return dice.random.choice((go_away, go_away, [*calls, *go_away], late))


def _cancelled_request(dice: Dice) -> Made:
    calls = _calls(dice)
    labels = tuple(request.label for request in s.requests_in(calls[:1]))
    cancel = s.Cancel(labels, may_cross=True)
    return [CALLER, RESULTS, *_say(dice), *calls, s.EndTurn("continues"), cancel]


_hang_up = _one_of(s.HangUp, "politely", "abruptly")
_drop = _one_of(s.Close, 1006, 1006, 1011)

MOVES = {
    "caller": Move(8, lambda _: [CALLER], optional=False),
    "say": Move(1.5, _say, optional=False),
    "call": Move(6, _calls, optional=False),
    "results": Move(2.5, lambda _: [RESULTS], optional=False),
    "reconnect": Move(1, lambda _: [RECONNECT], optional=False),
    "turn ends": Move(1, _turn("ends"), optional=False),
    "turn continues": Move(2, _turn("continues")),
    "interrupted": Move(1.5, _turn("interrupted")),
    "talk over": Move(2, _talk_over),
    "cancel": Move(6, _cancel),
    "pause": Move(2, _one_of(s.Pause, *PAUSES[:-1])),
    "long thought": Move(0.25, _one_of(s.Pause, PAUSES[-1])),
    "finish": Move(0.7, _one_of(s.Finish, 0, 0, 5.5)),
    "handle": Move(1.2, _one_of(s.Handle, "new", "unresumable")),
    "go away": Move(1.5, _go_away),
    "drop": Move(0.9, _drop),
    "bare frame": Move(1.2, _one_of(s.Send, *_EMPTY_FRAMES, *_TRANSCRIPTS, _THOUGHT)),
}

# For a client that declares tools.
UNDECLARED_CALL = {
    "undeclared call": Move(
        0.4, lambda dice: [s.CallTools((s.Request(s.label(len(dice.at.labels)), s.UNDECLARED),))]
    )
}
# For one that has a caller. The grammar leaves out those that need it to be a server.
CALLERS_MOVES = {
    "long reply": Move(2, lambda _: [s.Say(WORDS, 6, at_once=True)], optional=False),
    "several parts": Move(1, lambda _: [s.Say(WORDS, 1.44, parts=3)]),
    "second caller": Move(4, lambda _: [s.SecondCaller(1), CALLER, s.Say(WORDS, 1.2)]),
    "slow reader": Move(0.5, _one_of(s.ReadSlowly, 0.7, 2)),
    "refusal": Move(0.5, lambda dice: [s.Refuse(1), *_drop(dice)]),
}
_CONNECTING = s.DelaySetup(1.5)
CALLERS_STARTS = (
    Move(15, lambda _: [START]),
    Move(4, lambda _: [_CONNECTING, s.Speak(1.2), START]),
    Move(1, lambda dice: [_CONNECTING, *_hang_up(dice)]),
)
CALLERS_ENDINGS = (
    Move(5, _hang_up),
    Move(2, lambda dice: [RESULTS, s.Refuse(FOR_GOOD), *_drop(dice), RECONNECT]),
)

# A client that is left busy by one event is often put right by the next. So the last event before
# the final silence is chosen by itself.
ENDINGS = (
    Move(6, _answer),
    Move(1, lambda dice: [CALLER, RESULTS, *_say(dice), *_turn("interrupted")(dice)]),
    Move(1, lambda dice: [CALLER, RESULTS, *_say(dice), *_drop(dice)]),
    Move(0.7, _cancelled_request),
    Move(1.5, lambda _: []),
)
