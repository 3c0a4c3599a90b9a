"""Runs the reducer and the rules over a stream of events, in memory that does not follow it."""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from tracekit.lifecycle.leaving import Played
from tracekit.lifecycle.reducer import TRANSITIONS, Transition, focus, unchanged
from tracekit.lifecycle.state import Connection, State
from tracekit.lifecycle.steady import Steady, reduce_steady, steady_until
from tracekit.lifecycle.turns import mid_reply
from tracekit.lifecycle.waiting import Waits
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.player import ScriptStart
from tracekit.protocol.runs import EMPTY, Run
from tracekit.rules.engine.causes import linked
from tracekit.rules.engine.finding import IN_PART, Finding, NotChecked
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule
from tracekit.rules.engine.step import StepView
from tracekit.rules.engine.symptoms import Symptom

_HISTORY = 1024  # how many state-changing frames an app may be behind and still be judged

_EVIDENCE: dict[type[p.Part], Need] = {
    p.Setup: Need.SETUP,
    p.ModelAudio: Need.SPEECH,
    p.ModelVideo: Need.SPEECH,
    p.ModelText: Need.SPEECH,
    p.OutputTranscript: Need.SPEECH,
    p.ReadLate: Need.READS,
    p.ReadingStopped: Need.READS,
    p.ToolStarted: Need.EXECUTION,
    p.ActionConfirmed: Need.CONFIRMATION,
}


@lru_cache(maxsize=16)
def _subscribers(rules: tuple[type[Rule], ...]) -> dict[type, list[tuple[int, str]]]:
    """For each kind of part, the index of each rule that wants it and the method's name."""
    table: dict[type, list[tuple[int, str]]] = {}
    for index, rule in enumerate(rules):
        for kind, names in rule.handlers.items():
            table.setdefault(kind, []).extend((index, name) for name in names)
    return table


class Checker:
    def __init__(
        self,
        state: State,
        rules: Iterable[type[Rule]],
        thresholds: Mapping[str, float],
        given: Iterable[Need] = (),
    ) -> None:
        """`given` is the evidence that the kind of trace guarantees, before any event shows it."""
        self._step = StepView(state)
        # What reports a close runs last, so that it can see the findings that explain it.
        in_order = sorted(rules, key=lambda rule: Symptom.CLOSE in rule.shows)
        self._rules = [rule(self._step) for rule in in_order]
        self._subscribers = _subscribers(tuple(in_order))  # type: ignore[arg-type]
        self._steady_handlers = self._handlers(Steady)
        self._frame_by_frame = any(rule.frame_by_frame for rule in self._rules)
        self._taken = 0
        self._held: list[Finding] = []  # until the trace has the evidence that their rule needs
        self._has = self._step.has
        self._has.update(given)
        self._history: deque[tuple[Event, Connection]] = deque(maxlen=_HISTORY)
        self._unseen_sides = {"client": Need.CLIENT, "server": Need.SERVER}
        self._routes: dict[type[p.Part], tuple[Transition, list[Callable[[Any], None]]]] = {}
        for rule in self._rules:
            rule.threshold_ms = thresholds.get(rule.name, rule.threshold_ms)

    @property
    def state(self) -> State:
        return self._step.after

    @property
    def waits(self) -> Waits:
        return self._step.waits

    @property
    def played(self) -> Played:
        return self._step.played

    def feed(self, event: Event) -> State:
        """`reduce`, with the rules called after each part. Runs for every 20 ms of audio."""
        step = self._step
        t_ms, conn, direction, _, parts, name = event[1:7]
        if t_ms is not None:
            step.latest = event
            # What a timer waits for may be among the events that a gap stands for.
            if t_ms >= step.wake and event.kind != "gap":
                self._wake(t_ms)
        step.event = event
        start = state = step.after
        if conn != state.connection.number:
            step.after = state = focus(state, event)
        if name is not None:
            self._prepare_signal(event)
        elif self._unseen_sides and direction in self._unseen_sides:
            self._has.add(self._unseen_sides.pop(direction))
        for part in parts:
            transition, handlers = self._routes.get(type(part)) or self._route(type(part))
            step.before = state
            step.after = state = transition(state, part, event)
            for handler in handlers:
                handler(part)
        if state is not start and (direction == "server" or event.kind == "close"):
            more_audio = (
                len(parts) == 1 and event.kind == "model_audio" and mid_reply(start.connection)
            )
            if not more_audio or start.connection.number != conn:
                self._history.append((event, state.connection))
        return state

    def split(self, run: Run) -> Iterator[Event | Steady]:
        """A run as events to `feed` and stretches to `feed_steady`. Feed each before the next."""
        if self._frame_by_frame:
            yield from run.events()
            return
        step, times = self._step, run.times
        start, end = 0, len(times)
        while start < end:
            if times[start] >= step.wake:
                step.latest = run.event(start)
                self._wake(times[start])
            due = end if times[-1] < step.wake else bisect_left(times, step.wake, start)
            stop = steady_until(step.after, run, start, due)
            if stop > start:
                yield Steady(run if stop - start == end else run.cut(start, stop))
            if stop < due:
                yield run.event(stop)
                stop += 1
            start = stop

    def feed_steady(self, frames: Steady) -> State:
        """The same as `feed` for each of the frames. A handler here must set no timer."""
        step = self._step
        step.event = step.latest = frames.run.event(-1)
        if self._unseen_sides and EMPTY in frames.run.kinds and "server" in self._unseen_sides:
            self._has.add(self._unseen_sides.pop("server"))
        step.before = step.after
        step.after = state = reduce_steady(step.before, frames)
        step.waits.observe_steady(frames, state)
        for handler in self._steady_handlers:
            handler(frames)
        return state

    def take_findings(self) -> list[Finding]:
        """The findings that have become certain since the last call. Each is given once."""
        new = [*self._held, *self._step.findings[self._taken :]]
        if not new:
            return new
        self._taken, able = len(self._step.findings), self._able()
        self._held = [one for one in new if one.rule not in able]
        return [one for one in new if one.rule in able]

    def provisional_findings(self) -> list[Finding]:
        """The further findings that stand if the trace ends here."""
        able = self._able()
        return [
            one for rule in self._rules for one in rule.provisional() if one and one.rule in able
        ]

    def findings(self) -> list[Finding]:
        """The verdict if the trace ended here, in step order."""
        able = self._able()
        certain = (one for one in self._step.findings if one.rule in able)
        return linked([*certain, *self.provisional_findings()])

    def not_checked(self, path: str) -> list[NotChecked]:
        """Each rule that could not look, and why. Call it after `findings`."""
        has, skipped = self._evidence(), []
        for rule in self._rules:
            if reason := self._step.too_old_for(rule.name):
                skipped.append(NotChecked(rule.name, path, IN_PART + reason, "framework", True))
            elif not has.issuperset(rule.needs):
                need = next(filterfalse(has.__contains__, rule.needs))
                skipped.append(
                    NotChecked(rule.name, path, self._step.how_to_supply(need), need.key)
                )
            elif rule.misled_by:
                reason = f"events are missing at step {rule.misled_by.seq}"
                skipped.append(NotChecked(rule.name, path, reason))
            elif self.state.caller.opened and rule.doubt():
                skipped.append(NotChecked(rule.name, path, str(rule.doubt()), "followed"))
            elif not has.issuperset(rule.wants):
                need = next(filterfalse(has.__contains__, rule.wants))
                skipped.append(
                    NotChecked(
                        rule.name, path, IN_PART + self._step.how_to_supply(need), need.key, True
                    )
                )
        return skipped

    def _able(self) -> set[str]:
        has = self._evidence()
        return {rule.name for rule in self._rules if has.issuperset(rule.needs)}

    def _evidence(self) -> set[Need]:
        connections = (self.state.connection, *self.state.others.values())
        derived = {
            Need.TIMES: self._step.latest is not None,
            Need.MODEL: any(one.profile.known for one in connections),
        }
        return self._has | {need for need, present in derived.items() if present}

    def _route(self, kind: type[p.Part]) -> tuple[Transition, list[Callable[[Any], None]]]:
        if kind in _EVIDENCE:
            self._has.add(_EVIDENCE[kind])
        own: list[Callable[[Any], None]] = [self._observe_wait] if kind in Waits.KINDS else []
        is_test = self._step.played.started or kind is ScriptStart  # which is its first event
        first: list[Callable[[Any], None]] = [self._observe_test] * (
            is_test and kind in Played.KINDS
        )
        self._routes[kind] = TRANSITIONS.get(kind, unchanged), first + self._handlers(kind) + own
        return self._routes[kind]

    def _handlers(self, kind: type[p.Part | Steady]) -> list[Callable[[Any], None]]:
        return [getattr(self._rules[at], name) for at, name in self._subscribers.get(kind, ())]

    def _observe_test(self, part: p.Part) -> None:
        self._step.played.observe(part, self._step.before, self._step.event)

    def _observe_wait(self, part: p.Part) -> None:
        step = self._step
        step.waits.observe(part, step.before, step.event, step.after)

    def _wake(self, t_ms: float) -> None:
        timers = self._step.timers
        while timers and timers[0][0] <= t_ms:
            heapq.heappop(timers)[-1]()
        self._step.wake = timers[0][0] if timers else float("inf")

    def _prepare_signal(self, event: Event) -> None:
        step = self._step
        match event.parts[0]:
            case p.Gap():
                step.last_gap = event
            case p.AppState() as report:
                if report.busy is not None:
                    self._has.add(Need.BUSY)
                if report.pending is not None:
                    self._has.add(Need.PENDING)
                if report.playback_ms is not None:
                    self._has.add(Need.PLAYBACK)
            case p.Open() as opened:
                step.opened(opened)
                if opened.browser:
                    self._has.add(Need.ORIGIN)
            case p.Close(by="server") if Need.SETUP in self._has:
                self._has.add(Need.SERVER)
            case p.CallerOpen():
                self._has.update((Need.CALLER, Need.PLAYBACK))
            case p.SideEffect():
                self._has.update((Need.EFFECTS, Need.EXECUTION))
        step.seen = self._seen_by_app(event)

    def _seen_by_app(self, signal: Event) -> Connection | None:
        """Frames come in bursts. The app is judged only on the ones that it had read."""
        current, part = self.state.connection, signal.parts[0]
        waited = part.waited_ms if isinstance(part, p.ReadingStopped) else None
        if signal.read is None and not (waited and signal.t_ms is not None):
            return current
        for event, connection in reversed(self._history):
            if connection.generation != current.generation:
                continue
            if signal.read is not None:
                if event.seq <= signal.read:
                    return connection
            elif (event.t_ms or 0) < (signal.t_ms or 0) - (waited or 0):
                return connection
        return None
