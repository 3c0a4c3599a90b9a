"""A failing order with the fewest and simplest steps that still fails in the same way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, takewhile
from typing import TypeVar

from tracekit.replay.explore.grammar import RESULTS, Grammar, Order, relabelled
from tracekit.replay.explore.moves import GO_AWAYS, PAUSES, WORDS
from tracekit.replay.scenarios.steps import Request, Step

_T = TypeVar("_T")
_SHORT = 14  # from this length down, every pair of steps is tried


class Shrinker:
    def __init__(
        self,
        grammar: Grammar,
        calls: Sequence[Request],
        still_fails: Callable[[Order], Awaitable[bool]],
        jobs: int,
    ) -> None:
        self._grammar, self._calls, self._still_fails = grammar, calls, still_fails
        self._jobs = jobs
        self._fails: dict[str, bool] = {}  # by the order's repr

    async def shrink(self, order: Order) -> Order:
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

    async def _first_that_fails(self, candidates: Iterator[Order]) -> Order | None:
        """Several are tried at once, and the answer does not depend on how many."""
        promising = (one for one in candidates if self._fails.get(repr(one), True))
        while batch := {repr(one): one for one in islice(promising, self._jobs)}:
            untried = [key for key in batch if key not in self._fails]
            results = await asyncio.gather(*(self._still_fails(batch[key]) for key in untried))
            self._fails.update(zip(untried, results, strict=True))
            if found := next((one for key, one in batch.items() if self._fails[key]), None):
                return found
        return None

    def _simpler(self, order: Order) -> Iterator[Order]:
        for request in {one.label: one for step in order for one in step.requests}.values():
            yield _with_call(order, request.label, None)
            for call in takewhile(replace(request, label="").__ne__, self._calls):
                yield _with_call(order, request.label, replace(call, label=request.label))
        for at, step in enumerate(order):
            for simpler in _simpler_steps(step):
                yield (*order[:at], simpler, *order[at + 1 :])
        for first, second in combinations((at for at, one in enumerate(order) if one.requests), 2):
            if order[first].requests != order[second].requests:  # two frames of calls as one
                both = Step("call", order[first].requests + order[second].requests)
                yield (*order[:first], both, *order[first + 1 : second], *order[second + 1 :])


def _with_call(order: Order, label: str, new: Request | None) -> Order:
    """With that call replaced or left out, in every step that delivers it."""

    def changed(step: Step) -> Step | None:
        requests = tuple(filter(None, (new if one.label == label else one for one in step.value)))
        return replace(step, value=requests) if requests else None

    return tuple(filter(None, (changed(step) if step.requests else step for step in order)))


def _simpler_steps(step: Step) -> Iterator[Step]:
    if step.action == "cancel" and len(step.value) > 1:
        yield from (replace(step, value=rest) for rest in _each_left_out(step.value))
    yield from (replace(step, extras=rest) for rest in _each_left_out(step.extras))
    if step.one_frame:
        yield replace(step, one_frame=False)
    if step.action == "say":
        yield Step("say", WORDS, extras=step.extras)
    if step.action == "finish":
        yield from (RESULTS, Step("finish", 0))
    shorter = {"pause": PAUSES, "go_away": GO_AWAYS, "close": (1006,)}.get(step.action, ())
    yield from (replace(step, value=value) for value in shorter if value < step.value)


def _each_left_out(values: tuple[_T, ...]) -> Iterator[tuple[_T, ...]]:
    return (values[:at] + values[at + 1 :] for at in range(len(values)))


def _without_a_kind(order: Order) -> Iterator[Order]:
    for action in dict.fromkeys(step.action for step in order[1:]):
        yield (order[0], *(step for step in order[1:] if step.action != action))


def _without_a_stretch(order: Order) -> Iterator[Order]:
    size = len(order) // 2
    while size:
        for end in range(len(order), 1, -size if size > 2 else -1):
            yield order[: max(1, end - size)] + order[end:]
        size = size // 2 if size > 3 else size - 1


def _without_two(order: Order) -> Iterator[Order]:
    for pair in combinations(range(1, len(order) if len(order) <= _SHORT else 0), 2):
        yield tuple(step for at, step in enumerate(order) if at not in pair)
