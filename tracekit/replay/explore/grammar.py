"""Which step the client's model could take next.

The generator and the shrinker both keep to this, so a correct client passes whatever they make.
It follows steps without playing them, so it cannot know when a tool has finished: a call counts
as open until a step waits for it, and the player leaves out what has become impossible.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.replay.script import steps as s

START = s.Await(s.For.USER)
RESULTS = s.Await(s.For.RESULTS)
RECONNECT = s.Await(s.For.RECONNECT)
LAST_FINISH = s.Finish(5.5)  # long enough to see an app that stays busy
FOR_GOOD = 1000  # refusals

_FOR_A_SERVER = s.Refuse | s.DelaySetup | s.Speak | s.HangUp | s.SecondCaller | s.ReadSlowly
_MOST_OPEN = 4
_MOST_CUTS = 3  # after more, a correct client may back off for a long time, or give up
# In seconds. Past these, a correct client may give up on the model or on the caller.
_LONGEST_THINKING = 12
_LONGEST_SILENCE = 6
_LONGEST_REQUEST = 30
_TOOL_SECONDS = 2  # a guess, where a step waits for results


class Position(NamedTuple):
    """Where an order stands after some of its steps."""

    last: s.Step | None = None
    active: bool = False  # the model is at work on a request
    announced: bool = False  # and the client can tell, so it should wait through a silence
    generated: bool = False  # it has sent generationComplete ahead of the turn's end
    owes_answer: bool = False  # it has results that it has not spoken of
    playing: bool = False  # the client may still have audio queued
    labels: tuple[str, ...] = ()  # of every call so far
    open: tuple[s.Request, ...] = ()
    just_answered: tuple[s.Request, ...] = ()
    time_left: float | None = None  # after goAway
    cut: bool = False
    cuts: int = 0  # so far
    silent_for: float = 0
    working_for: float = 0
    refusing: int = 0  # attempts to connect, from the next
    callers: int = 1
    stalled: bool = False  # the caller may not be reading, and so the app may be behind
    over: bool = False  # the caller has hung up, or the model is gone for good

    @property
    def settled(self) -> bool:
        return not (self.active or self.open or self.owes_answer)


BEFORE = Position()


@dataclass(frozen=True)
class Grammar:
    extended_thinking: bool
    blocking: frozenset[str] = frozenset()  # the tools that the model waits for
    has_caller: bool = False
    dialled: bool = False  # the app is a server

    def after(self, at: Position, step: s.Step) -> Position | None:
        """None if the step cannot come here."""
        if at.over or (isinstance(step, _FOR_A_SERVER) and not self.dialled):
            return None
        if at.last is None or isinstance(at.last, s.DelaySetup | s.Speak):
            return self._while_connecting(at, step)
        if isinstance(at.last, s.Refuse) and not isinstance(step, s.Close):
            return None
        if at.cut != (step == RECONNECT) and (at.cut or at.time_left is None):
            return None
        if at.generated and not (isinstance(step, s.Pause) or _ends(step, "interrupted")):
            return None
        moved: Position | None = getattr(self, f"_{step.key}")(at, step)
        if moved is None or not self._in_time(moved):
            return None
        return moved._replace(last=step, working_for=0 if moved.settled else moved.working_for)

    def walk(
        self, steps: Iterable[s.Step], at: Position = BEFORE
    ) -> Iterator[tuple[s.Step, Position]]:
        """Each step that can come where it is, with the position after it."""
        for step in steps:
            if isinstance(step, s.Cancel):
                cancellable = {request.label for request in (*at.open, *at.just_answered)}
                step = replace(step, labels=tuple(filter(cancellable.__contains__, step.labels)))
            if moved := self.after(at, step):
                yield step, (at := moved)

    def position(self, order: s.Steps) -> Position:
        return [BEFORE, *(at for _, at in self.walk(order))][-1]

    def repaired(self, steps: Iterable[s.Step]) -> s.Steps:
        """Without the steps that cannot happen, and with no goAway left unanswered."""
        order = tuple(step for step, _ in self.walk(steps))
        at = self.position(order)
        if isinstance(at.last, s.Refuse | s.DelaySetup | s.Speak):  # each needs a step after it
            return self.repaired(order[:-1])
        if at.over or (at.time_left is None and not at.cut):
            return order
        if self.after(at, RECONNECT):
            return (*order, RECONNECT)
        longer = tuple(step for step, _ in self.walk((*order, s.Finish(0), RECONNECT)))
        return longer if len(longer) == len(order) + 2 else self.repaired(order[:-1])

    def finished(self, steps: Iterable[s.Step]) -> s.Steps:
        """Repaired, and taken on to a quiet end."""
        order = self.repaired(steps)
        if self.position(order).over:
            return order
        last = s.Finish(0) if self.has_caller else LAST_FINISH
        # Its last steps go if it has been quiet for too long already.
        shorter = (self.repaired(order[:end]) for end in range(len(order), 0, -1))
        fitting = (one for one in shorter if self.after(self.position(one), last))
        return (*next(fitting, (START,)), last)

    def _while_connecting(self, at: Position, step: s.Step) -> Position | None:
        if step == START:
            return Position(step, active=True, announced=True)
        follows = {s.DelaySetup: type(None), s.Speak: s.DelaySetup, s.HangUp: s.DelaySetup}
        if follows.get(type(step)) is type(at.last):
            return Position(step, over=isinstance(step, s.HangUp))
        return None

    def _in_time(self, at: Position) -> bool:
        thinking = self.extended_thinking and at.active and at.announced
        return (
            at.silent_for <= (_LONGEST_THINKING if thinking else _LONGEST_SILENCE)
            and at.working_for <= _LONGEST_REQUEST
            and (at.time_left is None or at.time_left > 0)
        )

    def _blocked(self, at: Position) -> bool:
        return any(request.tool in self.blocking for request in at.open)

    def _may_speak(self, at: Position) -> bool:
        return (at.active or at.owes_answer) and not self._blocked(at)

    def _await(self, at: Position, step: s.Await) -> Position | None:
        if step == RESULTS and at.open:
            waited = _later(at, _TOOL_SECONDS)._replace(silent_for=0)
            return waited._replace(open=(), just_answered=at.open, owes_answer=True)
        if step != RECONNECT:
            return None
        # A client may use all of goAway's time, and the model would not be silent for so long.
        if not (at.cut or at.settled) and at.silent_for + (at.time_left or 0) > _LONGEST_THINKING:
            return None
        silent_for = min(at.silent_for, _LONGEST_SILENCE)
        return Position(
            active=not at.settled,
            labels=at.labels,
            cuts=at.cuts,
            callers=at.callers,
            over=at.refusing >= FOR_GOOD,
            silent_for=silent_for,
            working_for=at.working_for,
        )

    def _caller(self, at: Position, step: s.Ask) -> Position | None:
        if at.active or self._blocked(at):
            return None
        return _later(at, 1.6 if self.has_caller else 0.5)._replace(active=True, announced=False)

    def _say(self, at: Position, step: s.Say) -> Position | None:
        if not self._may_speak(at):
            return None
        at = _later(at, 0 if step.at_once and not self.has_caller else step.seconds)
        return at._replace(
            active=True,
            announced=True,
            owes_answer=False,
            just_answered=(),
            playing=True,
            silent_for=0,
        )

    def _call(self, at: Position, step: s.CallTools) -> Position | None:
        if any(request.label in at.labels for request in step.requests):
            # The same call again, as when it comes as a toolCall and as a part: only at once.
            first = at.last == s.CallTools(step.requests)
            return at if first else None
        crowded = len(at.open) + len(step.requests) > _MOST_OPEN
        if step.as_part or crowded or not self._may_speak(at):
            return None
        labels = (*at.labels, *(request.label for request in step.requests))
        return at._replace(
            active=True, announced=True, open=at.open + step.requests, labels=labels, silent_for=0
        )

    def _cancel(self, at: Position, step: s.Cancel) -> Position | None:
        def others(requests: tuple[s.Request, ...]) -> tuple[s.Request, ...]:
            return tuple(request for request in requests if request.label not in step.labels)

        moved = at._replace(open=others(at.open), just_answered=others(at.just_answered))
        return moved if step.labels and step.may_cross and moved != at else None

    def _turn(self, at: Position, step: s.EndTurn) -> Position | None:
        speaks = {"audio", "thought"} & set(step.extras)
        if self._blocked(at):
            return None
        if step.how == "interrupted":
            can = (at.active or at.playing or at.open) and not speaks
            at = at._replace(active=False, generated=False, playing=False)
        elif step.how == "ends":
            can, at = at.active, at._replace(active=False)
        else:  # other models end their turn with a call open, and then wait
            can = at.active and (self.extended_thinking or at.open)
            at = at._replace(active=self.extended_thinking, announced=True)
        at = at._replace(just_answered=()) if speaks else at
        return at._replace(silent_for=0 if at.announced else at.silent_for) if can else None

    def _pause(self, at: Position, step: s.Pause) -> Position | None:
        at = _later(at, step.seconds)
        recent = at.just_answered if step.seconds < 1 else ()
        playing = at.playing and step.seconds < 2
        return at._replace(
            silent_for=at.silent_for + step.seconds, just_answered=recent, playing=playing
        )

    def _finish(self, at: Position, step: s.Finish) -> Position | None:
        at = _later(at, step.seconds + (not at.settled) + _TOOL_SECONDS * bool(at.open))
        silent_for = step.seconds + (at.silent_for if at.settled else 0)
        return Position(
            labels=at.labels,
            cuts=at.cuts,
            callers=at.callers,
            time_left=at.time_left,
            silent_for=silent_for,
        )

    def _handle(self, at: Position, step: s.Handle) -> Position | None:
        return at

    def _go_away(self, at: Position, step: s.GoAway) -> Position | None:
        can = at.time_left is None and not at.stalled
        return at._replace(time_left=step.seconds) if can else None

    def _close(self, at: Position, step: s.Close) -> Position | None:
        # After goAway, any close but a drop would say that the client's time had run out.
        can = step.code == 1006 or (step.code == 1011 and at.time_left is None)
        can = can and at.cuts < _MOST_CUTS and not at.stalled
        return at._replace(cut=True, cuts=at.cuts + 1) if can else None

    def _send(self, at: Position, step: s.Send) -> Position | None:
        for part in server_parts(step.message):
            match part:
                case p.GenerationComplete() if isinstance(at.last, s.Say) and not at.open:
                    at = at._replace(generated=True)
                case p.ModelText() if at.active and not self._blocked(at):
                    pass
                case p.OutputTranscript() if at.playing:  # it can trail its turn
                    pass
                case p.TurnEnd(complete=False, status=p.Status.IDLE) if self._just_idle(at):
                    pass
                case _:
                    return None
        return at

    def _just_idle(self, at: Position) -> bool:
        return self.extended_thinking and _ends(at.last, "ends") and at.settled

    def _refuse(self, at: Position, step: s.Refuse) -> Position | None:
        """A refusal counts as a cut, since a correct app backs off after either."""
        if at.time_left is not None or at.open:
            return None
        return at._replace(refusing=step.attempts, cuts=at.cuts + (step.attempts < FOR_GOOD))

    def _hang_up(self, at: Position, step: s.HangUp) -> Position | None:
        return at._replace(over=True)

    def _second_caller(self, at: Position, step: s.SecondCaller) -> Position | None:
        can = at.settled and at.time_left is None and at.callers == 1
        return at._replace(callers=2) if can else None

    def _read_slowly(self, at: Position, step: s.ReadSlowly) -> Position | None:
        return at._replace(stalled=True) if at.time_left is None else None

    def _delay_setup(self, at: Position, step: s.DelaySetup) -> None:
        """Only before the first connection."""

    _speak = _delay_setup

    def _expect(self, at: Position, step: s.Expect) -> Position | None:
        return at if step.that.get("call") in at.labels else None


def _later(at: Position, seconds: float) -> Position:
    left = None if at.time_left is None else at.time_left - seconds
    return at._replace(time_left=left, working_for=at.working_for + seconds)


def _ends(step: s.Step | None, how: str) -> bool:
    return isinstance(step, s.EndTurn) and step.how == how


def relabelled(order: s.Steps) -> s.Steps:
    """With calls labelled in the order that they are made, so that equal orders look equal."""
    used = dict.fromkeys(request.label for request in s.requests_in(order))
    new = {old: s.label(number) for number, old in enumerate(used)}

    def renamed(step: s.Step) -> s.Step:
        match step:
            case s.CallTools():
                requests = (replace(one, label=new[one.label]) for one in step.requests)
                return replace(step, requests=tuple(requests))
            case s.Cancel():
                return replace(step, labels=tuple(new[old] for old in step.labels))
            case s.Expect():
                return replace(step, that=step.that | {"call": new[step.that["call"]]})
        return step

    return tuple(map(renamed, order))
