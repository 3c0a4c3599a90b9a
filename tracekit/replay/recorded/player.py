"""Plays a trace's cues to a client.

Speed scales the server's gaps but not the client's tools. So wherever the server would overtake
the client, at an IDLE or a deadline, the client first gets the real time that it had before.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.replay.recorded.restore import Restorer
from tracekit.replay.recorded.steps import Cue, CueSheet, Do
from tracekit.replay.server.conversation import Link, Stage
from tracekit.replay.server.deadlines import GRACE, KEEP_RECEIVING, Left, Unmet
from tracekit.replay.server.refusals import close_code
from tracekit.text import duration

_MARGIN = 1.0
_SAME_BURST = 0.003
_SILENT_TURNS = 2  # after that many in a row, nobody is there to speak
_HELP = {
    Do.TURN: "A replay plays only the model. The client must take each of the caller's turns: "
    "any text, or a stream of audio, will do."
}


class Rerun:
    def __init__(self, sheet: CueSheet, speed: float, first_wait: float | None = None) -> None:
        self.openings = {
            number: replace(opening, delay=opening.delay / speed)
            for number, opening in sheet.openings.items()
        }
        self.notes: list[str] = []
        self._sheet, self._speed, self._first_wait = sheet, speed, first_wait
        self._links: dict[int, Link] = {}
        self._go_aways: dict[Link, Event] = {}
        self._calls: dict[int, int] = {}  # the rerun's number for each recorded call
        self._clock: tuple[float, float] | None = None  # a moment, here and in the recording
        self._silent_turns = 0
        self._previous: Event | None = None
        self._stage: Stage

    async def play(self, stage: Stage) -> None:
        self._stage, cues = stage, self._sheet.cues
        for at, cue in enumerate(cues):
            try:
                await self._follow(cue)
            except Left:
                return self._judge_leaving(cues[at:])
            self._previous = cue.event
        return None

    def _judge_leaving(self, remaining: list[Cue]) -> None:
        hung_up = f"The client hung up before step {remaining[0].event.seq}"
        advice = KEEP_RECEIVING if self._stage.links[-1].left_mid_task else None
        if owed := next((cue for cue in remaining if cue.required), None):
            raise Unmet(
                f"{hung_up}, and never sent {self._what(owed)}.", advice or _HELP.get(owed.do)
            )
        parts = (part for cue in remaining for part in cue.event.parts)
        if advice and any(isinstance(part, p.ModelAudio | p.ToolCall) for part in parts):
            raise Unmet(f"{hung_up}, while the model was still working.", advice)
        self.notes.append(f"{hung_up}.")

    async def _follow(self, cue: Cue) -> None:
        stage = self._stage
        match cue.do:
            case Do.SEND:
                await self._send(cue)
            case Do.CLOSE:
                await self._close(cue)
            case Do.CONNECTION:
                await self._connection(cue)
            case Do.INPUT:
                await self._await(cue, lambda: stage.ear.heard_anything)
            case Do.TURN:
                await self._await(cue, stage.ear.has_turn)
                stage.ear.take()
            case Do.VOICE:
                await self._reach(cue.event)
                await self._await(cue, stage.ear.has_input)
                self._silent_turns = 0 if stage.ear.has_input() else self._silent_turns + 1
                stage.ear.take()
            case Do.RESPONSE:
                await self._response(cue)
            case Do.HANG_UP:
                await self._hang_up(cue.event)

    # The clock

    def _remaining(self, event: Event) -> float:
        if self._clock is None or event.t_ms is None:
            return 0.0
        here, there = self._clock
        return here + (event.t_ms / 1000 - there) / self._speed - time.monotonic()

    async def _reach(self, event: Event) -> None:
        """Keep the recorded gap, unless nobody is left to notice."""
        stage, remaining = self._stage, self._remaining(event)
        if remaining > _SAME_BURST:
            await stage.until(lambda: not (stage.open_links or self._go_aways), remaining)

    def _count_from(self, event: Event, later: float = 0.0) -> None:
        if event.t_ms is not None:
            self._clock = time.monotonic(), event.t_ms / 1000 + later

    def _scaled(self, seconds: float) -> float:
        """A deadline for the client, which no speed may make impossible."""
        return max(seconds / self._speed, min(seconds, GRACE))

    # Waiting for the client

    def _what(self, cue: Cue) -> str:
        what = cue.do.value
        if cue.do is Do.RESPONSE:
            what = f"the response to {self._sheet.calls[cue.calls[0]].label}"
        when = "" if cue.event.t_ms is None else f", at {duration(cue.event.t_ms)}"
        return f"{what} (step {cue.event.seq} of the recording{when})"

    def _patience(self, cue: Cue, since: Event | None) -> float:
        took = max(0, elapsed(since, cue.event) or 0) / 1000
        if cue.do is Do.VOICE:
            return GRACE if self._silent_turns < _SILENT_TURNS else 0.0
        return took + self._stage.timeout if cue.required else max(GRACE, took + _MARGIN)

    async def _await(
        self, cue: Cue, done: Callable[[], object], since: Event | None = None
    ) -> None:
        def over() -> object:
            return done() or not (self._stage.open_links or self._go_aways)

        patience = self._patience(cue, since or self._previous)
        await self._stage.until(over, patience)
        if cue.required and not done():
            if not self._stage.open_links:
                raise Left
            raise Unmet(
                f"Waited {duration(patience * 1000)} for {self._what(cue)}.", _HELP.get(cue.do)
            )
        self._count_from(cue.event)

    async def _connection(self, cue: Cue) -> None:
        taken = max((link.number for link in self._links.values()), default=0)
        patience = self._patience(cue, self._previous)
        link = await self._stage.link(taken + 1, patience if taken else self._first_wait)
        if link is None and not taken:
            raise Unmet("The client never connected and sent a setup.")
        if link is None and cue.required:
            raise Unmet(f"The client did not reconnect: it never opened {self._what(cue)}.")
        self._links[cue.generation] = link or self._stage.links[taken - 1]
        opening = self._sheet.openings.get(cue.generation)
        self._count_from(cue.event, opening.delay if opening else 0.0)
        asked = link and link.setup and link.setup.model
        if not taken and asked and self._sheet.model not in (None, asked):
            self.notes.append(f"The trace is of {self._sheet.model}; the client asked for {asked}.")

    async def _response(self, cue: Cue) -> None:
        stage, number = self._stage, self._calls.get(cue.calls[0])
        if number is None:
            return

        def answered() -> bool:
            call = stage.state.calls[number]
            if not cue.required:
                return stage.responses[number] >= cue.count
            return bool(call.response or (call.lost and self._go_aways))

        await self._await(cue, answered, self._sheet.calls[cue.calls[0]].issued)

    async def _time_to_answer(self, event: Event) -> None:
        """Calls that the recording left open at `event` get the time that they had."""
        stage = self._stage
        for recorded, number in self._calls.items():
            if (call := stage.state.calls[number]).is_open:
                then = self._sheet.calls[recorded]
                had = (elapsed(then.issued, event) or 0) / 1000
                allowed = had if then.response else max(had, GRACE)
                await self._answered(call, allowed - stage.seconds_since(call.issued))
        if self._remaining(event) < 0:
            self._count_from(event)

    async def _answered(self, call: Call, seconds: float) -> None:
        await self._stage.until(lambda: not self._stage.state.calls[call.number].is_open, seconds)

    # The server's part

    async def _link(self, cue: Cue) -> Link:
        """After a goAway, the conversation follows the client to its next connection."""
        link = self._links[cue.generation]
        if link.close and link in self._go_aways:
            return await self._stage.link(link.number + 1) or link
        return link

    async def _send(self, cue: Cue) -> None:
        event, stage = cue.event, self._stage
        await self._reach(event)
        if any(
            isinstance(part, p.TurnEnd) and part.status is p.Status.IDLE for part in event.parts
        ):
            await self._time_to_answer(event)
        link = await self._link(cue)
        # Only Vertex clients can answer a call that has no id.
        ids = () if link.vertex else (f"call_{number}" for number in cue.calls)
        schemas = self._sheet.schemas | link.schemas
        message = Restorer(schemas, self._sheet.positions, iter(ids)).frame(event.body)
        for part in event.parts:
            if isinstance(part, p.GoAway):
                self._go_aways[link] = event
                if part.time_left_ms:
                    seconds = math.ceil(self._scaled(part.time_left_ms / 1000))
                    message["goAway"] = {"timeLeft": f"{seconds}s"}
        known = len(stage.state.calls)
        if not (
            await stage.send(link, message) or await stage.send(await self._link(cue), message)
        ):
            raise Left
        fresh = range(known + 1, len(stage.state.calls) + 1)
        if fresh:
            recorded = (call.number for call in self._sheet.calls if call.issued.seq == event.seq)
            self._calls.update(zip(recorded, fresh, strict=False))

    async def _close(self, cue: Cue) -> None:
        stage, link, close = self._stage, self._links[cue.generation], cue.event.parts[0]
        assert isinstance(close, p.Close)
        await stage.until(lambda: link.close, self._remaining(cue.event))
        if warned := stage.connection(link).go_away:
            had = (elapsed(self._go_aways.get(link), cue.event) or GRACE * 1000) / 1000
            await stage.until(lambda: link.close, self._scaled(had) - stage.seconds_since(warned))
        await stage.caught_up(link)
        await stage.close(link, close_code(close), close.reason)
        self._count_from(cue.event)

    async def _hang_up(self, last: Event) -> None:
        stage = self._stage
        quiet = (elapsed(self._previous, last) or 0) / 1000
        await stage.until(lambda: not stage.open_links, self._remaining(last))
        await self._time_to_answer(last)
        for link in stage.open_links:
            await stage.caught_up(link)
        # When the client hangs up can itself be the finding, so let it go first.
        await stage.until(lambda: not stage.open_links, min(quiet, GRACE) + _MARGIN / 2)
