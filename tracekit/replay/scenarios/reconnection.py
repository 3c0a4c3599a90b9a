"""A scenario's line to the client, which follows it from one connection to the next."""

import secrets

from tracekit.lifecycle.state import Connection
from tracekit.protocol.shape import Json
from tracekit.replay.server import messages
from tracekit.replay.server.conversation import Conversation, Session
from tracekit.replay.server.deadlines import GRACE, Left, Unmet


class Line:
    """Its methods raise `Left` once the client has hung up."""

    def __init__(self, conversation: Conversation, session: Session) -> None:
        self.session = session
        self.settling = True  # the model has done nothing yet but greet
        self._conversation = conversation
        self._handles: set[str] = set()
        self._doomed: Session | None = None  # we closed it, or said that we would

    @property
    def connection(self) -> Connection:
        return self._conversation.connection(self.session)

    async def new_handle(self) -> None:
        """Some clients, on resuming, send again all that came after their last handle."""
        self._handles.add(handle := f"handle-{secrets.token_hex(8)}")
        await self._conversation.send(self.session, messages.handle(handle))

    async def follow(self) -> None:
        """A client that was told to go away may do so at any moment."""
        while self.session.close:
            if self.session is self._doomed:
                await self._next_session()
            # Frameworks connect again when they learn their tools or instructions.
            elif self.settling and (
                session := await self._conversation.accepted_after(self.session.number)
            ):
                await self._adopt(session)
            else:
                raise Left

    async def send(self, *messages: Json) -> None:
        for message in messages:
            while not await self._conversation.send(self.session, message):
                if self.session.close is None:
                    raise Left
                await self.follow()

    async def pause(self, seconds: float) -> None:
        conversation = self._conversation
        if not await conversation.caught_up(self.session):
            raise Unmet(
                f"The client hangs: it took nothing from its socket for {conversation.limit}."
            )
        await conversation.until(lambda: self.session.close, seconds)
        await self.follow()

    async def go_away(self, seconds: float) -> None:
        await self.send({"goAway": {"timeLeft": f"{seconds:g}s"}})
        self._doomed = self.session

    async def cut(self, code: int) -> None:
        await self.pause(0)
        self._doomed = self.session
        await self._conversation.close(self.session, code)

    async def reconnected(self) -> None:
        if self._doomed in (None, self.session):
            await self._hold_to_go_away()
            await self._next_session()
        await self.pause(0.3)

    async def _hold_to_go_away(self) -> None:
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
            raise Unmet("The client was still on its connection when goAway's time ran out.")

    async def _next_session(self) -> None:
        old = self.session
        new = await self._conversation.accepted_after(old.number)
        if new is None or new.setup is None:
            if old.close and old.close.by == "client":
                raise Left
            raise Unmet(
                "The client did not reconnect after its connection was cut.",
                "Catch the error, and connect again with the last session_resumption handle.",
            )
        asked = old.setup and old.setup.wants_resumption and old.setup.model == new.setup.model
        if asked and new.setup.handle not in self._handles:
            raise Unmet("The client asked for resumption, and then reconnected without its handle.")
        await self._adopt(new)

    async def _adopt(self, session: Session) -> None:
        self.session = session
        await self.new_handle()
