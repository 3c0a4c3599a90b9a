"""`tracekit serve`: a Live server that stays up, and holds one conversation for each call."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.model import messages
from tracekit.replay.model.admission import Admission
from tracekit.replay.model.conversation import Conversation, Session, Stopped
from tracekit.replay.model.live_server import Peer
from tracekit.replay.player.observed import Directions
from tracekit.replay.player.player import Player
from tracekit.replay.script.steps import Script

_FOR_EVER = 3600.0  # seconds, again and again
_CHUNKS, _CHUNK_MS = 12, 80
_HEARD = "The local server does not transcribe."
_ANSWER = "This is tracekit's local server. Its voice is a tone."
_USAGE = {"promptTokenCount": 200, "responseTokenCount": 20, "totalTokenCount": 220}


class Exchange(Admission):
    """It plays `script` on each call, if there is one, and then answers every turn."""

    def __init__(
        self,
        new_conversation: Callable[[], Conversation],
        script: Script | None,
        directions: Directions,
        tell: Callable[[str], object],
    ) -> None:
        super().__init__(new_conversation(), None)
        self._new_conversation, self._tell = new_conversation, tell
        self._script, self._directions = script, directions
        self._calls: WeakKeyDictionary[ServerConnection, Admission] = WeakKeyDictionary()
        self._playing: list[Admission] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._count = 0

    async def __aexit__(self, *problem: object) -> None:
        for task in self._tasks:
            task.cancel()
        await super().__aexit__(*problem)

    async def handshake(self, socket: ServerConnection, request: Request) -> Response | None:
        call = next(filter(_awaits_a_return, self._playing), None)
        admission = call or Admission(self._new_conversation(), None, self.tokens)
        self._calls[socket] = admission
        response = await admission.handshake(socket, request)
        if call is None and admission.conversation.sessions:
            self._count += 1
            self._tasks.add(task := asyncio.create_task(self._hold(admission, self._count)))
            task.add_done_callback(self._tasks.discard)
        return response

    async def serve(self, peer: Peer) -> None:
        await self._calls.pop(peer.socket).serve(peer)

    async def _hold(self, admission: Admission, number: int) -> None:
        conversation = admission.conversation
        self._tell(f"Call {number} has connected.")
        try:
            if self._script:
                self._tell(f"Call {number}: {await self._play(admission, self._script)}")
            with suppress(Stopped):
                await asyncio.gather(
                    *(_answer(conversation, one) for one in conversation.open_sessions)
                )
        finally:
            close = conversation.sessions[-1].close
            await conversation.end()
        by_us = close and close.by == "server" and close.reason
        self._tell(f"Call {number} has ended." + (f" The server said: {by_us}" if by_us else ""))

    async def _play(self, admission: Admission, script: Script) -> str:
        self._playing.append(admission)
        try:
            observed = await Player(script, self._directions, admission.conversation).play()
        except TracekitError as error:
            return f"{error}."
        finally:
            self._playing.remove(admission)
        if observed.stopped or observed.unplayable:
            return (
                f"{script.name} stopped early. {observed.unplayable or '`tracekit test` says why.'}"
            )
        return f"{script.name} has been played."


def _awaits_a_return(admission: Admission) -> bool:
    """Whether its client has been cut off or told to go away, so that a new connection is its."""
    conversation = admission.conversation
    last = conversation.sessions[-1]
    cut_off = last.close and last.close.by == "server"
    return bool(cut_off or (last.ready and conversation.connection(last).go_away))


async def _answer(conversation: Conversation, session: Session) -> None:
    turns = conversation.turns
    while not session.close:
        await conversation.until(
            lambda: session.close or (session.ready and turns.has_turn()), _FOR_EVER
        )
        if session.close or not turns.has_turn():
            continue
        has_words = turns.has_words()
        turns.take()
        for frame in _reply(conversation, session) if has_words else ():
            await conversation.send(session, frame)
            if "modelTurn" in frame.get("serverContent", ()):
                await asyncio.sleep(_CHUNK_MS / 1000)


def _reply(conversation: Conversation, session: Session) -> list[Json]:
    profile = conversation.connection(session).profile
    frames = [messages.content(inputTranscription={"text": _HEARD})] * conversation.turns.had_audio
    if session.setup and "TEXT" in session.setup.modalities:
        frames += [messages.content(modelTurn={"parts": [{"text": _ANSWER}]})] * profile.speaks
    elif profile.speaks:
        frames += (messages.audio(_CHUNK_MS, None if at else _ANSWER) for at in range(_CHUNKS))
    if profile.takes_turns:
        end = messages.turn_complete("IDLE" if profile.extended_thinking else None)
        frames += messages.content(generationComplete=True), end | {"usageMetadata": _USAGE}
    return [*frames, messages.handle(f"handle-{len(conversation.handles) + 1}")]
