"""Follows a scenario's client from one connection to the next."""

import time
from collections.abc import Callable

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.shape import Json
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation, Session
from tracekit.replay.model.deadlines import GRACE, Left, Unmet
from tracekit.replay.scenarios.observed import Moment
from tracekit.replay.scenarios.problems import Problem

_SETTLE = 0.3  # seconds for a client to say its first words on a new connection
# Not a round number, so that on a virtual clock no tool ends at the very moment of a cut.
_BEFORE_CUT = 0.0137
_CROSSING_MS = 250  # a call this close to the client's own close may never have been read
# After goAway, only a client that leaves at once with time to spare is blamed for open calls.
_TRIED_MS, _AMPLE_MS = 1500, 15_000


class Client:
    """The client's current connection. Methods raise `Left` once the client has hung up."""

    def __init__(self, conversation: Conversation, session: Session) -> None:
        self.session = session
        self.settling = True  # the model has done nothing yet but greet
        self.latest_handle: str | None = None  # when the current connection was made
        self._conversation = conversation
        self._ending: Session | None = None  # we closed it, or said that we would
        self._frames, self._sent_at = 0, time.monotonic()
        self._first_of_session = 1  # the first call since the last start without a handle

    @property
    def connection(self) -> Connection:
        return self._conversation.connection(self.session)

    @property
    def moment(self) -> Moment:
        so_far = self._conversation.sessions[: self.session.number]
        ms = (time.monotonic() - self._sent_at) * 1000
        return Moment(sum(session.ready for session in so_far), self._frames, ms)

    async def new_handle(self) -> None:
        """Some clients, on resuming, send again all that came after their last handle."""
        await self._send(messages.handle(f"handle-{len(self._conversation.handles) + 1}"))

    async def follow(self) -> None:
        """A client that was told to go away may do so at any moment."""
        while self.session.close:
            if self.session is self._ending:
                await self._resume()
            # Frameworks connect again when they learn their tools or instructions.
            elif self.settling and (
                session := await self._conversation.accepted_after(self.session.number)
            ):
                await self._move_to(session)
            else:
                raise Left

    async def send(self, *frames: Json) -> None:
        for frame in frames:
            while not await self._send(frame):
                if self.session.close is None:
                    raise Left
                await self.follow()

    async def pause(self, seconds: float, unless: Callable[[], object] = bool) -> None:
        conversation = self._conversation
        if not await conversation.caught_up(self.session):
            problem = f"The client hangs: it took nothing from its socket for {conversation.limit}."
            raise Unmet(problem, kind=Problem.HANG)
        await conversation.until(lambda: self.session.close or unless(), seconds)
        await self.follow()

    async def go_away(self, seconds: float) -> None:
        await self.send({"goAway": {"timeLeft": f"{seconds:g}s"}})
        self._ending = self.session

    async def cut(self, code: int) -> None:
        await self.pause(_BEFORE_CUT)
        self._ending = self.session
        await self._conversation.close(self.session, code)

    async def reconnected(self) -> None:
        if self._ending in (None, self.session):
            await self._enforce_go_away()
            await self._resume()
        await self.pause(0)

    def unavoidably_lost(self, call: Call) -> bool:
        """Whether the call's connection ended before a good client could have answered."""
        ended = call.lost
        if ended is None and call.response and call.response.conn != call.issued.conn:
            ended = call.response  # on the next connection, it can overtake the old one's close
        if ended is None:
            return False
        connection = self._connection_of(call.issued)
        if connection.close and connection.close.by != "client":
            return True
        if connection.go_away is None or self._crossed(call):
            return self._crossed(call)
        stayed = elapsed(connection.go_away, ended) or 0
        left = (connection.deadline_ms or 0) - (ended.t_ms or 0)
        return stayed > _TRIED_MS or left < _AMPLE_MS

    def _connection_of(self, event: Event) -> Connection:
        return self._conversation.connection(self._conversation.sessions[event.conn - 1])

    def _crossed(self, call: Call) -> bool:
        """Whether the client may have been closing already, and so never read the call."""
        connection = self._connection_of(call.issued)
        if connection.go_away and connection.go_away.seq > call.issued.seq:
            return False
        by_client = connection.close is not None and connection.close.by == "client"
        return by_client and (elapsed(call.issued, call.lost) or 0) < _CROSSING_MS

    async def _send(self, frame: Json) -> bool:
        if sent := await self._conversation.send(self.session, frame):
            self._frames, self._sent_at = self._frames + 1, time.monotonic()
        return sent

    async def _enforce_go_away(self) -> None:
        conversation, old, connection = self._conversation, self.session, self.connection
        if connection.go_away is None or connection.deadline_ms is None:
            return

        def moved() -> object:
            return old.close or conversation.sessions[-1] is not old

        left = (connection.deadline_ms - (connection.go_away.t_ms or 0)) / 1000
        left -= conversation.seconds_since(connection.go_away)
        await conversation.caught_up(old)
        if not await conversation.until(moved, max(left, GRACE)):
            await conversation.close(old, 1011, "Deadline expired.")
            raise Unmet(
                "The client was still on its connection when goAway's time ran out.",
                kind=Problem.NO_RECONNECT,
            )

    async def _resume(self) -> None:
        conversation, old = self._conversation, self.session
        new = await conversation.accepted_after(old.number)
        if new is None or new.setup is None:
            if old.close and old.close.by == "client":
                raise Left
            raise Unmet(
                "The client did not reconnect after its connection was cut.",
                "Catch the error, and connect again with the last session_resumption handle.",
                kind=Problem.NO_RECONNECT,
            )
        asked = old.setup and old.setup.wants_resumption and old.setup.model == new.setup.model
        resumed = new.setup.handle in conversation.handles
        if asked and not resumed:
            raise Unmet(
                "The client asked for resumption, and then reconnected without its handle.",
                "Keep the last handle of an update that is resumable, and pass it when you "
                "reconnect. An update with resumable false does not replace it.",
                kind=Problem.NO_HANDLE,
            )
        if not resumed:
            self._first_of_session = len(conversation.state.calls) + 1
        await self._move_to(new)
        await conversation.caught_up(new)
        await conversation.until(lambda: new.close, _SETTLE)
        if self.connection.profile.stuck_on_lost_call:
            await self._stay_stuck()

    async def _move_to(self, session: Session) -> None:
        handles = self._conversation.handles
        self.latest_handle = handles[-1] if handles else None
        self.session, self._frames = session, 0
        await self.new_handle()

    async def _stay_stuck(self) -> None:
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
                raise Unmet(
                    f"The client resumed and sent no error response for {stuck[0].label}, which "
                    "was lost, so the model stays stuck and gives only empty turns.",
                    'After resuming, first answer each lost call with {"error": ...} under its '
                    "old id. Then tell the model any result in a new turn.",
                    kind=Problem.SESSION_STUCK,
                )
            if asked() and self._stuck_on():
                await self._send(messages.turn_complete())

    def _stuck_on(self) -> list[Call]:
        conversation = self._conversation
        return [
            call
            for call in conversation.state.calls
            if call.lost and call.number >= self._first_of_session and not self._crossed(call)
            if not any(map(_is_error, conversation.responses.get(call.number, ())))
        ]


def _is_error(response: Json) -> bool:
    return isinstance(body := response.get("response"), dict) and bool(body.get("error"))
