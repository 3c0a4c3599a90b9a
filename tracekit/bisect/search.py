"""The smallest part of a request that is still refused.

Taking things out until the refusal stops would end at an empty setup, which a model may refuse in
the very same words. So the search first finds a selection that is accepted, and adds to that. It
halves the list of siblings at each level, and goes down into the one that brings the refusal back.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import orjson

from tracekit.bisect.refusal import Refusal
from tracekit.bisect.request import Path, Request, Selection
from tracekit.protocol.shape import Json

Ask: TypeAlias = Callable[[list[Json]], Refusal | None]  # None: the service accepted the messages

_MODALITIES = ("generationConfig", "responseModalities")
_MOST_BASES = 40


class OutOfAttempts(Exception):
    """For `Ask` to raise. The search then gives what it has found."""


class Fault(NamedTuple):
    """One thing that is refused, or several that are refused only together."""

    culprits: list[Path]
    refusal: Refusal
    smallest: list[Json]  # the messages that show it


@dataclass
class Result:
    faults: list[Fault] = field(default_factory=list)
    cured: bool = False  # the service accepts the request with the culprits left out
    nothing_accepted: bool = False
    unsteady: bool = False  # it gave different answers to the same messages


class _Unsteady(Exception):
    pass


class Search:
    def __init__(self, request: Request, ask: Ask, refusal: Refusal) -> None:
        """`refusal` is the service's answer to the whole request."""
        self._request, self._ask = request, ask
        self._all = request.children()
        self._answers: dict[bytes, Refusal | None] = {self._key(Selection(self._all)): refusal}
        self._refusal = refusal
        self._base: list[Path] = []
        self._result = Result()

    def run(self) -> Result:
        result = self._result
        try:
            base = next((one for one in self._bases() if not self._answer(Selection(one))), None)
            if base is None:
                result.nothing_accepted = True
                return result
            self._base = base
            while refusal := self._answer(Selection(self._all, self._culprits())):
                self._refusal = refusal
                result.faults += self._twins() or [self._fault(self._needed())]
            result.cured = True
            self._drop_innocent()
        except _Unsteady:
            result.unsteady = True
        except OutOfAttempts:
            pass
        return result

    def _bases(self) -> Iterator[list[Path]]:
        """Selections that the service may accept, the smallest first."""
        request = self._request
        generation = _MODALITIES[:1]
        settings = request.children(generation) if generation in self._all else []
        groups = [*settings, *(top for top in self._all if top != generation)]
        replies: list[Path] = [one for one in settings if one == _MODALITIES]
        bases: list[list[Path]] = [
            [],
            replies,
            *([*replies, one] for one in settings),
            *([one for one in groups if one != group] for group in groups),
            *([*replies, one] for one in groups),
        ]
        return iter(bases[:_MOST_BASES])

    def _needed(self) -> list[Path]:
        """Leaves that are refused together, and not if any of them is left out."""
        found: list[Path] = []
        before = self._all
        while not self._refused(found):
            if not before:
                raise _Unsteady
            leaf, before = self._last_needed(found, before)
            found.insert(0, leaf)
        return found

    def _last_needed(self, found: list[Path], nodes: list[Path]) -> tuple[Path, list[Path]]:
        """The leaf at which a growing selection starts to be refused, and the nodes before it."""
        before: list[Path] = []
        while True:
            at = self._first_refused([*found, *before], nodes)
            before, node = [*before, *nodes[:at]], nodes[at]
            if not (nodes := self._request.children(node)):
                return node, before

    def _first_refused(self, given: list[Path], nodes: list[Path]) -> int:
        """All of the nodes together are known to be refused."""
        counts = range(1, len(nodes))
        return bisect_left(counts, True, key=lambda count: self._refused(given + nodes[:count]))

    def _fault(self, leaves: list[Path]) -> Fault:
        """A leaf may matter only because it brings its parent along, which is then the culprit."""
        culprits: list[Path] = []
        spared: list[Path] = []
        for path in leaves:
            while len(path) > 1 and self._refused(leaves, [*spared, path]):
                spared.append(path)
                path = path[:-1]
            culprits.append(path)
        smallest = self._request.messages(self._selection(leaves, spared))
        again = self._ask(smallest)
        if not (again and again.is_like(self._refusal)) or {*culprits} <= {*self._culprits()}:
            raise _Unsteady
        return Fault([*dict.fromkeys(culprits)], again, smallest)

    def _twins(self) -> list[Fault]:
        """The last culprit again, in other places: one generator writes every tool's schema."""
        faults, request = self._result.faults, self._request
        if not faults or len(faults[-1].culprits) > 1:
            return []
        (known,), twins = faults[-1].culprits, []
        with suppress(OutOfAttempts):
            for leaf in request.leaves():
                alike = leaf[-1] == known[-1] and request.value(leaf) == request.value(known)
                if alike and leaf not in self._culprits() and self._refused([leaf]):
                    smallest = request.messages(self._selection([leaf], []))
                    twins.append(Fault([leaf], self._refusal, smallest))
        return twins

    def _drop_innocent(self) -> None:
        """A setting can be refused alone, for want of another, and be fine in the whole request."""
        faults = self._result.faults
        for fault in faults[:-1]:
            others = [path for one in faults if one is not fault for path in one.culprits]
            if not self._answer(Selection(self._all, others)):
                faults.remove(fault)

    def _culprits(self) -> list[Path]:
        return [path for fault in self._result.faults for path in fault.culprits]

    def _selection(self, nodes: list[Path], without: list[Path]) -> Selection:
        return Selection([*self._base, *nodes], [*self._culprits(), *without])

    def _refused(self, nodes: list[Path], without: list[Path] | None = None) -> bool:
        """A refusal in other words is about something else."""
        answer = self._answer(self._selection(nodes, without or []))
        return answer is not None and answer.is_like(self._refusal)

    def _answer(self, selection: Selection) -> Refusal | None:
        key = self._key(selection)
        if key not in self._answers:
            self._answers[key] = self._ask(self._request.messages(selection))
        return self._answers[key]

    def _key(self, selection: Selection) -> bytes:
        return orjson.dumps(self._request.messages(selection), option=orjson.OPT_SORT_KEYS)
