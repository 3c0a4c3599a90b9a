"""Notices a call that got another call's result.

A set of arguments is *stable* if its tool, called alone, gives the same response twice.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracekit.replay.explore.grammar import RESULTS, START
from tracekit.replay.script import steps as s


class WrongResults:
    def __init__(
        self,
        calls: Sequence[s.Request],
        responses: Callable[[s.Steps], Awaitable[Mapping[str, Any]]],
    ) -> None:
        """`responses` plays an order, and gives its responses by label."""
        self._calls, self._responses = calls, responses
        self._stable: dict[int, Any] = {}  # by position in `calls`
        self._shares_state: dict[tuple[int, int], bool] = {}

    async def learn(self) -> None:
        async def twice(call: int) -> None:
            first, second = await self._last_of(call), await self._last_of(call)
            if first == second and isinstance(first, dict):
                self._stable[call] = first

        if len(self._calls) > 1:
            await asyncio.gather(*map(twice, range(len(self._calls))))

    async def expectation(self, order: s.Steps, responses: Mapping[str, Any]) -> s.Step | None:
        """An `expect` step that this run would have failed."""
        made = self._made(order)
        for name, response in responses.items():
            call = made.get(name, -1)
            if call not in self._stable or response == self._stable[call]:
                continue
            for other in sorted(set(made.values())):
                # Any call can come to fail as another does, say when a refund is asked twice.
                is_its = response == self._stable.get(other) and "error" not in response
                if is_its and not await self._reads_what_it_wrote(call, other):
                    return s.Expect({"call": name, "not_response": response})
        return None

    def rests_on_another_call(self, order: s.Steps) -> bool:
        """False for a shrunk order that has lost the call whose result it was said to be."""
        results = [self._stable.get(call) for call in self._made(order).values()]
        expected = (step.that for step in order if isinstance(step, s.Expect))
        return all(one["not_response"] in results for one in expected)

    def _made(self, order: s.Steps) -> dict[str, int]:
        requests = s.requests_in(order)
        bare = {request.label: replace(request, label="") for request in requests}
        return {name: self._calls.index(one) for name, one in bare.items() if one in self._calls}

    async def _reads_what_it_wrote(self, call: int, other: int) -> bool:
        """As `balance` after `withdraw`: a tool's answer that another tool rightly changed."""
        same_tool = self._calls[call].tool == self._calls[other].tool
        if same_tool or _shape(self._stable[call]) != _shape(self._stable[other]):
            return False
        if (call, other) not in self._shares_state:
            in_turn = await self._last_of(other, call)
            self._shares_state[call, other] = in_turn == self._stable[other]
        return self._shares_state[call, other]

    async def _last_of(self, *calls: int) -> Any:
        """The last one's response, when they are made one after another."""
        steps: list[s.Step] = [START]
        for at, call in enumerate(calls):
            steps += s.CallTools((replace(self._calls[call], label=s.label(at)),)), RESULTS
        return (await self._responses(tuple(steps))).get(s.label(len(calls) - 1))


def _shape(value: object) -> object:
    return {key: _shape(one) for key, one in value.items()} if isinstance(value, dict) else None
