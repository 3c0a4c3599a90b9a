"""A failing order with the fewest and simplest steps that still fails in the same way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, takewhile
from typing import TypeVar

from tracekit.replay.explore.grammar import RESULTS, START, Grammar, relabelled
from tracekit.replay.explore.moves import GO_AWAYS, PAUSES, WORDS
from tracekit.replay.script import steps as s

_T = TypeVar("_T")
_SHORT = 14  # from this length down, every pair of steps is tried


class Shrinker:
    def __init__(
        self,
        grammar: Grammar,
        calls: Sequence[s.Request],
        still_fails: Callable[[s.Steps], Awaitable[bool]],
        jobs: int,
    ) -> None:
        self._grammar, self._calls, self._still_fails = grammar, calls, still_fails
        self._jobs = jobs
        self._fails: dict[str, bool] = {}  # by the order's repr

    async def shrink(self, order: s.Steps) -> s.Steps:
        passes = (_without_a_kind, _without_a_stretch, self._simpler, _without_two)
        visited = {repr(order)}
        at = 0
        while at < len(passes):
            repaired = (relabelled(self._grammar.repaired(one)) for one in passes[at](order))
            candidates = (
                one for one in repaired if 0 < len(one) <= len(order) and repr(one) not in visited
            )
            if smaller := await self._first_that_fails(candidates):
                # A simpler step can make another one needless, so deleting starts again.
                order, at = smaller, min(at, 1)
                visited.add(repr(order))
            else:
                at += 1
        return order

    async def _first_that_fails(self, candidates: Iterator[s.Steps]) -> s.Steps | None:
        """Several are tried at once, and the answer does not depend on how many."""
        promising = (one for one in candidates if self._fails.get(repr(one), True))
        while batch := {repr(one): one for one in islice(promising, self._jobs)}:
            untried = [key for key in batch if key not in self._fails]
            results = await asyncio.gather(*(self._still_fails(batch[key]) for key in untried))
            self._fails.update(zip(untried, results, strict=True))
            if found := next((one for key, one in batch.items() if self._fails[key]), None):
                return found
        return None

    def _simpler(self, order: s.Steps) -> Iterator[s.Steps]:
        for request in {one.label: one for one in s.requests_in(order)}.values():
            yield _with_call(order, request.label, None)
            for earlier in takewhile(replace(request, label="").__ne__, self._calls):
                yield _with_call(order, request.label, replace(earlier, label=request.label))
        for at, step in enumerate(order):
            yield from ((*order[:at], new, *order[at + 1 :]) for new in _simpler_steps(step))
        calls = [(at, one.requests) for at, one in enumerate(order) if isinstance(one, s.CallTools)]
        for (first, these), (second, those) in combinations(calls, 2):
            if these != those:  # two frames of calls as one
                both = s.CallTools(these + those)
                yield (*order[:first], both, *order[first + 1 : second], *order[second + 1 :])


def _with_call(order: s.Steps, label: str, new: s.Request | None) -> s.Steps:
    """With that call replaced or left out, in every step that delivers it."""

    def changed(step: s.Step) -> s.Step | None:
        if not isinstance(step, s.CallTools):
            return step
        requests = (new if one.label == label else one for one in step.requests)
        kept = tuple(filter(None, requests))
        return replace(step, requests=kept) if kept else None

    return tuple(filter(None, map(changed, order)))


def _simpler_steps(step: s.Step) -> Iterator[s.Step]:
    if isinstance(step, s.Say | s.EndTurn):
        yield from (replace(step, extras=rest) for rest in _each_left_out(step.extras))
    match step:
        case s.Cancel(labels) if len(labels) > 1:
            yield from (replace(step, labels=rest) for rest in _each_left_out(labels))
        case s.EndTurn(one_frame=True):
            yield replace(step, one_frame=False)
        case s.Say():
            yield s.Say(WORDS, extras=step.extras)
        case s.HangUp():
            yield s.HangUp("politely")
        case s.Finish():
            yield from (RESULTS, s.Finish(0))
        case s.Pause():
            yield from (s.Pause(seconds) for seconds in PAUSES if seconds < step.seconds)
        case s.GoAway():
            yield from (s.GoAway(seconds) for seconds in GO_AWAYS if seconds < step.seconds)
        case s.Close():
            yield s.Close(1006)


def _each_left_out(values: tuple[_T, ...]) -> Iterator[tuple[_T, ...]]:
    return (values[:at] + values[at + 1 :] for at in range(len(values)))


def _without_a_kind(order: s.Steps) -> Iterator[s.Steps]:
    for key in dict.fromkeys(step.key for step in order if step != START):
        yield tuple(step for step in order if step.key != key or step == START)


def _without_a_stretch(order: s.Steps) -> Iterator[s.Steps]:
    size = len(order) // 2
    while size:
        for end in range(len(order), 1, -size if size > 2 else -1):
            yield order[: max(1, end - size)] + order[end:]
        size = size // 2 if size > 3 else size - 1


def _without_two(order: s.Steps) -> Iterator[s.Steps]:
    for pair in combinations(range(1, len(order) if len(order) <= _SHORT else 0), 2):
        yield tuple(step for at, step in enumerate(order) if at not in pair)
