"""Follows the client from one connection to the next."""

import time
from collections.abc import Callable

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.leaving import crossed_the_close
from tracekit.lifecycle.state import Connection
from tracekit.protocol.shape import Json
from tracekit.replay.deadlines import GRACE
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation, Session, Stopped
from tracekit.replay.player.callers import Callers
from tracekit.replay.script.steps import Opening

_SETTLE = 0.3  # seconds for a client to say its first words on a new connection
# Not a round number, so that on a virtual clock no tool ends at the very moment of a cut.
_BEFORE_CUT = 0.0137


class Left(Exception):
    """The client has closed the connection that the script goes on with."""


class Connections:
    """Methods raise `Left` once the client has hung up."""

    session: Session  # the one that the script is on

    def __init__(self, conversation: Conversation, callers: Callers, verbatim: bool) -> None:
        """Unless `verbatim`, the server sends handles and gets stuck as the service does."""
        self.taken: list[Session] = []  # for each connection of a recording, the client's own
        self.settling = not verbatim  # the model has done nothing yet but greet
        self.latest_handle: str | None = None  # when the current connection was made
        self._conversation, self._callers, self._verbatim = conversation, callers, verbatim
        self._moved = False  # since the server last ended a connection, or said that it would
        self._first_of_session = 1  # the first call since the last start without a handle

    @property
    def connection(self) -> Connection:
        return self._conversation.connection(self.session)

    @property
    def expected(self) -> bool:
        """Whether the client is connected, or has a reason to connect again."""
        if self._callers.on_the_line:
            return True
        return not self.taken or bool(self._conversation.open_sessions) or self._sent_away()

    async def first(self, seconds: float) -> None:
        await self._callers.put_through(seconds)
        if not (session := await self._accepted_after(0, seconds)):
            self._excuse(self._conversation.own)
            raise self._conversation.timed_out("setup", seconds)
        self.taken.append(session)
        await self._move_to(session)

    async def next_attempt(self, seconds: float, optional: bool) -> None:
        """For a recording, which has its failed attempts too."""
        last = self.taken[-1].number if self.taken else 0

        def settled() -> Session | None:
            return next((one for one in self._later(last)[:1] if one.ready or one.close), None)

        await self._callers.put_through(seconds)
        await self._conversation.until(lambda: settled() or self._call_is_over, seconds)
        if session := settled():
            self.session = session
        elif not (optional and last):
            self._excuse(self.taken[-1:])
            raise self._conversation.timed_out("reconnect" if last else "setup", seconds)
        self.taken.append(self.session)

    def turn_to(self, connection: int | None) -> None:
        """Go on with that connection of a recording, unless the client has moved past it."""
        if connection and not (session := self.taken[connection - 1]).close:
            self.session = session

    async def new_handle(self) -> None:
        """Some clients, on resuming, send again all that came after their last handle."""
        handle = messages.handle(f"handle-{len(self._conversation.handles) + 1}")
        await self._conversation.send(self.session, handle)

    async def follow(self) -> None:
        """A client that was told to go away may do so at any moment."""
        while self.session.close:
            if self._sent_away():
                await self._resume()
            # Frameworks connect again when they learn their tools or instructions.
            elif self.settling and (session := await self._accepted_after(self.session.number)):
                await self._move_to(session)
            else:
                raise Left

    async def send(self, *frames: Json) -> None:
        for frame in frames:
            while not await self._conversation.send(self.session, frame):
                if self.session.close is None:
                    raise Left
                await self.follow()

    async def pause(self, seconds: float, unless: Callable[[], object] = bool) -> None:
        conversation = self._conversation
        if not await conversation.caught_up(self.session):
            raise conversation.timed_out("reading", conversation.timeout)
        await conversation.until(lambda: self.session.close or unless(), seconds)
        await self.follow()

    async def go_away(self, seconds: float) -> None:
        await self.send({"goAway": {"timeLeft": f"{seconds:g}s"}})
        self._moved = False
        if self._callers.first:  # or speech might cross the app's close, and be lost
            await self.pause(_SETTLE)

    async def cut(self, code: int) -> None:
        await self.pause(_BEFORE_CUT)
        self._moved = False
        await self._conversation.close(self.session, code)

    async def close_as_recorded(
        self, connection: int, code: int, reason: str, notice: float
    ) -> None:
        conversation, session = self._conversation, self.taken[connection - 1]
        if warned := conversation.connection(session).go_away:
            left = notice - conversation.seconds_since(warned)
            await conversation.until(lambda: session.close, left)
        await conversation.caught_up(session)
        await conversation.close(session, code, reason)

    def meet_next(self, opening: Opening, attempts: int = 1) -> None:
        first = len(self._conversation.own) + 1
        self._conversation.openings.update(dict.fromkeys(range(first, first + attempts), opening))

    async def reconnected(self) -> None:
        if not self._moved:
            await self._enforce_go_away()
            await self._resume()
        await self.pause(0)

    async def lost_calls_failed(self) -> None:
        """Until each lost call has an error response, every turn comes back empty."""
        conversation, session = self._conversation, self.session
        deadline = time.monotonic() + conversation.timeout

        def asked() -> object:
            return self.connection.turn.asked

        while (stuck := self._stuck_on()) and not session.close:
            if not await conversation.until(
                lambda: asked() or session.close or not self._stuck_on(),
                deadline - time.monotonic(),
            ):
                waited = conversation.timeout
                raise conversation.timed_out("error_response", waited, call_id=stuck[0].id)
            if asked() and self._stuck_on():
                await conversation.send(session, messages.turn_complete())

    @property
    def _call_is_over(self) -> bool:
        return self._callers.dialled and not self._callers.on_the_line

    def _later(self, number: int) -> list[Session]:
        return [session for session in self._conversation.own if session.number > number]

    def _excuse(self, attempts: list[Session]) -> None:
        """Raise `Left` if, after these, the client need not connect."""
        turned_away = any(one.opening.close for one in attempts)
        # An app that never asked for resumption may end its call with the session.
        one_session = any(
            one.ready and one.setup and not one.setup.wants_resumption for one in attempts
        )
        if turned_away or self._callers.hung_up or (one_session and self._callers.dialled):
            raise Left

    def _sent_away(self) -> bool:
        close = self.session.close
        return bool((close and close.by == "server") or self.connection.go_away)

    async def _accepted_after(self, number: int, seconds: float | None = None) -> Session | None:
        """The first later attempt that got through its setup."""

        def first() -> Session | None:
            return next((one for one in self._later(number) if one.ready), None)

        await self._conversation.until(lambda: first() or self._call_is_over, seconds)
        return first()

    async def _enforce_go_away(self) -> None:
        conversation, old, connection = self._conversation, self.session, self.connection
        if connection.go_away is None or connection.deadline_ms is None:
            return

        def moved() -> object:
            return old.close or self._later(old.number)

        left = (connection.deadline_ms - conversation.now_ms) / 1000
        await conversation.caught_up(old)
        if not await conversation.until(moved, max(left, GRACE)):
            await conversation.close(old, 1011, "Deadline expired.")
            raise Stopped

    async def _resume(self) -> None:
        conversation, old, began = self._conversation, self.session, time.monotonic()
        new = await self._accepted_after(old.number)
        if new is None or new.setup is None:
            if old.close and old.close.by == "client":
                raise Left
            self._excuse([old, *self._later(old.number)])
            raise conversation.timed_out("reconnect", time.monotonic() - began)
        if new.setup.handle not in conversation.handles:
            self._first_of_session = len(conversation.state.calls) + 1
        self._moved = True
        await self._move_to(new)
        if not self._verbatim:
            await conversation.caught_up(new)
            await conversation.until(lambda: new.close, _SETTLE)
            if self.connection.profile.stuck_on_lost_call:
                await self.lost_calls_failed()

    async def _move_to(self, session: Session) -> None:
        handles = self._conversation.handles
        self.session, self.latest_handle = session, handles[-1] if handles else None
        if not self._verbatim:
            await self.new_handle()

    def _stuck_on(self) -> list[Call]:
        conversation = self._conversation
        return [
            call
            for call in conversation.state.calls
            if call.lost and call.number >= self._first_of_session
            if not crossed_the_close(
                call, conversation.connection(conversation.sessions[call.issued.conn - 1])
            )
            if not any(map(_is_error, conversation.responses.get(call.number, ())))
        ]


def _is_error(response: Json) -> bool:
    return isinstance(body := response.get("response"), dict) and bool(body.get("error"))
