"""Whole orders, steered towards what the search has not seen yet.

Three things steer. A move is likelier where it has rarely been made. An order often starts as an
earlier one did, up to a reducer state that few orders have reached. And each order leaves some
kinds of move out, so that one fault (a client that never reconnects) does not hide the rest.
"""

from collections import Counter
from collections.abc import Sequence
from random import Random

from tracekit.replay.explore.grammar import BEFORE, START, Grammar, Position, relabelled
from tracekit.replay.explore.moves import (
    CALLERS_ENDINGS,
    CALLERS_MOVES,
    CALLERS_STARTS,
    ENDINGS,
    MOVES,
    PAUSES,
    UNDECLARED_CALL,
    Dice,
    Made,
    Move,
)
from tracekit.replay.player.observed import Situation
from tracekit.replay.script import steps as s

_MOVES_FROM_START = (7, 18)
_MOVES_WITH_A_CALLER = (5, 11)  # whose audio makes every second cost
_MOVES_FROM_STATE = (4, 10)
_LONGEST_START = 14
_SHARE_FROM_STATE = 0.3
_SHARE_OF_KINDS = 0.65


class Generator:
    def __init__(
        self, grammar: Grammar, calls: Sequence[s.Request], seed: int, declares_tools: bool = False
    ) -> None:
        self.states: Counter[Situation] = Counter()
        self.transitions: set[tuple[Situation, str]] = set()
        self._grammar, self._calls, self._random = grammar, calls, Random(seed)
        self._moves = MOVES | (UNDECLARED_CALL if declares_tools else {})
        self._moves |= CALLERS_MOVES if grammar.has_caller else {}
        self._made: Counter[object] = Counter()  # moves, by kind and position
        self._ways_to: dict[Situation, s.Steps] = {}  # the shortest that did not fail

    def learn(self, order: s.Steps, situations: Sequence[Situation], failed: bool) -> None:
        """`situations` has the reducer's state after each step that was played."""
        self.states.update(situations)
        self.transitions.update(zip(situations, map(_kind, order[1:]), strict=False))
        for length, situation in enumerate(() if failed else situations[:_LONGEST_START], 1):
            if situation not in self._ways_to or length < len(self._ways_to[situation]):
                self._ways_to[situation] = order[:length]

    def order(self) -> s.Steps:
        random = self._random
        steps, moves = list[s.Step]([START]), _MOVES_FROM_START
        if self._grammar.dialled:
            steps, moves = [*self._one_of(CALLERS_STARTS, BEFORE)], _MOVES_WITH_A_CALLER
        if self._ways_to and random.random() < _SHARE_FROM_STATE:
            rarity = [1 / self.states[situation] for situation in self._ways_to]
            [start] = random.choices(list(self._ways_to.values()), rarity)
            steps, moves = list(start), _MOVES_FROM_STATE
        kinds = [
            kind
            for kind, move in self._moves.items()
            if not move.optional or random.random() < _SHARE_OF_KINDS
        ]
        at = self._grammar.position(tuple(steps))
        for _ in range(random.randint(*moves)):
            if moved := self._move(at, kinds):
                steps += (step for step, _ in moved)
                at = moved[-1][1]
        last = self._one_of(ENDINGS + CALLERS_ENDINGS * self._grammar.dialled, at)
        return self._grammar.finished((*self._grammar.repaired(steps), *last))

    def order_near(self, order: s.Steps) -> s.Steps:
        """With up to three steps added, dropped, moved or given another length."""
        random, steps = self._random, list(order)
        for _ in range(random.randint(1, 3)):
            at = random.randint(1, len(steps))
            change = random.choice(("add", "add", "drop", "move", "pause"))
            if change == "add" or at == len(steps):
                before = self._grammar.position(tuple(steps[:at]))
                every_label = tuple(one.label for one in s.requests_in(steps))
                moved = self._move(before._replace(labels=every_label), list(self._moves))
                steps[at:at] = (step for step, _ in moved)
            elif change == "drop":
                del steps[at]
            elif change == "move":
                steps.insert(max(1, at + random.choice((-2, -1, 1, 2))), steps.pop(at))
            else:
                pause = s.Pause(random.choice(PAUSES[:-1]))
                steps[at : at + isinstance(steps[at], s.Pause)] = [pause]
            steps = list(relabelled(self._grammar.repaired(steps)))
        return self._grammar.finished(steps)

    def _one_of(self, moves: Sequence[Move], at: Position) -> Made:
        [move] = self._random.choices(moves, [move.weight for move in moves])
        return move.make(Dice(self._random, self._calls, at))

    def _move(self, at: Position, kinds: Sequence[str]) -> list[tuple[s.Step, Position]]:
        dice, place = Dice(self._random, self._calls, at), _outline(at)
        possible = {}
        for kind in kinds:
            steps = self._moves[kind].make(dice)
            if steps and self._grammar.after(at, steps[0]):
                possible[kind] = steps
        if not possible:
            return []
        weights = [
            self._moves[kind].weight / (1 + self._made[place, kind]) ** 0.5 for kind in possible
        ]
        [kind] = self._random.choices(list(possible), weights)
        self._made[place, kind] += 1
        return list(self._grammar.walk(possible[kind], at))


def _kind(step: s.Step) -> str:
    match step:
        case s.Await(word) | s.EndTurn(word) | s.Handle(word):
            return f"{step.key} {word}"
    return step.key


def _outline(at: Position) -> object:
    """What two positions must share for a move to count as made in both."""
    last = at.last and _kind(at.last)
    return last, at.active, min(len(at.open), 2), at.owes_answer, at.time_left is None
