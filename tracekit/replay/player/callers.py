"""The people on the line: one who dials the app or sits at its sound card, and perhaps a second."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from tracekit.protocol.caller.dialects import DIALECTS, PCM
from tracekit.replay.caller import Caller, NotAnswered, dialect_named
from tracekit.replay.caller.line import Socket
from tracekit.replay.deadlines import APART, GRACE, SLOW_START
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.player.observed import Directions, Observed, Unplayable

# In seconds.
_BEFORE_SPEAKING = 2.0  # in case the app connects only once it hears something
_UTTERANCE = 1.0
_DETECTION = 0.5  # the pause after which the server takes a turn to be over
_HEARD_OUT = 2.5
_WATCH = 6.0  # past the thresholds of the rules about a line or a session that is left open
_TRY_ANOTHER = (
    "If it expects other frames, name its phone network, as in --caller twilio, or describe them "
    "in a file for --caller, with a line such as `send: {type: audio, data: $audio}`."
)
_IF_RIGHT = "If these frames are right, add --caller {} to test what can be tested without speech."


class Line(Protocol):
    url: str
    network: str | None  # the one that its path is named after

    async def connect(self, **options: Any) -> Socket: ...


class App(Protocol):
    """Its listening side."""

    help: str | None  # why `line` found none

    @property
    def in_this_process(self) -> bool: ...

    async def line(
        self, call: str | None, connected: Callable[[], object], seconds: float, dialect: str | None
    ) -> Line | None: ...


class Callers:
    def __init__(
        self,
        conversation: Conversation,
        directions: Directions,
        observed: Observed,
        app: App | None,
    ) -> None:
        self._conversation, self._directions = conversation, directions
        self._observed, self._app = observed, app
        self._line: Line | None = None
        self._has_spoken = False
        if app and app.in_this_process and not directions.call:
            conversation.add_caller(partial(Caller, dialect_named("device"))).sit_down()

    @property
    def first(self) -> Caller | None:
        """None for a client that takes no calls and uses no sound card."""
        return next((one for one in self._conversation.callers[:1] if one.connected), None)

    @property
    def dialled(self) -> bool:
        return self._line is not None

    @property
    def hung_up(self) -> bool:
        return self.first is not None and self.first.closed in ("caller", "network")

    @property
    def on_the_line(self) -> bool:
        return self.dialled and self.first is not None and not self.first.closed

    def one_who_dialled(self) -> Caller:
        if not (self.dialled and self.first):
            raise Unplayable("The client takes no calls.", applies=False)
        return self.first

    async def ring(self, seconds: float) -> None:
        """Call the app if it is a server. A client that connects by itself is left to do so."""
        if self._app is None:
            return
        conversation = self._conversation
        call, dialect = self._directions.call, self._directions.caller
        began = time.monotonic()
        finding = asyncio.create_task(
            self._app.line(
                call, lambda: conversation.sessions, seconds, dialect.name if dialect else None
            )
        )
        finding.add_done_callback(lambda _: conversation.changed())
        try:
            await conversation.until(
                lambda: finding.done() or (conversation.sessions and not call),
                seconds * SLOW_START + GRACE,
            )
        finally:
            finding.cancel()
        self._line = finding.result() if finding.done() else None
        if self._line:
            for seated in conversation.callers:
                await seated.stop()
            conversation.callers.clear()
            self._observed.dialled = self._line.url
            await self._dial()
        elif call or not conversation.sessions:
            self._observed.remarks += filter(None, [self._app.help])
            raise conversation.timed_out("setup", time.monotonic() - began)

    async def put_through(self, seconds: float) -> None:
        """Wait until the app that was dialled starts to connect to the model."""
        conversation, caller = self._conversation, self.first
        if not (self.on_the_line and caller):
            return

        def settled() -> object:
            return conversation.sessions or caller.closed

        if not await conversation.until(settled, _BEFORE_SPEAKING):
            caller.speak(_UTTERANCE * 1000)
            await conversation.until(settled, seconds)
        if not conversation.sessions:
            assert self._line
            took = f"the app took the call at {self._line.url}, and never connected to the model."
            raise NotAnswered(f"{took} {caller.exchange()} {_TRY_ANOTHER}")

    def check_understood(self) -> None:
        """An app that ignores the caller's frames, or dies of them, has shown nothing of itself.

        That is the end of it if their dialect was only our guess.
        """
        conversation, caller, line = self._conversation, self.first, self._line
        if not (line and caller) or conversation.turns.had_audio or self._directions.understands:
            return
        closes = [one.close.by for one in conversation.own if one.close]
        if self.hung_up or "server" in closes or not caller.has_sent:
            return
        if self._has_spoken or closes or caller.closed == "app":
            what = f"the app took the call at {line.url}, and passed none of its audio on."
            what = f"{what} {caller.exchange()} {_TRY_ANOTHER}"
            if self._directions.caller is None:
                raise NotAnswered(f"{what} {_IF_RIGHT.format(caller.dialect.name)}")
            self._observed.unheard = what[0].upper() + what[1:]

    async def take_a_turn(self) -> None:
        """The first caller says something, and the server waits until that turn is over."""
        conversation, turns, caller = self._conversation, self._conversation.turns, self.first
        assert caller
        caller.speak(_UTTERANCE * 1000)
        await caller.spoken(GRACE)
        self._has_spoken = True
        await conversation.until(lambda: caller.closed, _DETECTION)
        setup = conversation.own[-1].setup
        if setup and setup.manual_activity:
            await conversation.until(turns.has_turn, GRACE)
        turns.take()

    async def barge_in(self) -> bool:
        """Speak over the model. False if the server hears nothing of it."""
        conversation, turns, caller = self._conversation, self._conversation.turns, self.first
        assert caller

        def heard() -> bool:
            marked = (one.mic.in_activity for one in conversation.state.connections)
            return turns.has_words() or any(marked)

        while turns.has_input():
            turns.take()
        caller.speak(_UTTERANCE * 1000)
        return await conversation.until(heard, _UTTERANCE)

    async def second_call(self, seconds: float) -> None:
        """Another caller dials and speaks, and the model answers them for so long."""
        conversation = self._conversation
        self.one_who_dialled()
        await conversation.until(lambda: False, APART)
        conversation.dialling = len(conversation.callers)
        try:
            caller = await self._dial()
            await conversation.until(lambda: caller.closed, _DETECTION)
            caller.speak(_UTTERANCE * 1000)
            await caller.spoken(GRACE)
            await conversation.until(lambda: caller.closed, _DETECTION)
        except NotAnswered:
            raise Unplayable("The app takes one call at a time.", applies=False) from None
        finally:
            number, conversation.dialling = conversation.dialling, 0
        theirs = [one for one in conversation.open_sessions if one.caller == number and one.ready]
        if session := next(reversed(theirs), None):
            thinking = conversation.connection(session).profile.extended_thinking
            await conversation.send(session, messages.speech(seconds * 1000))
            await conversation.send(session, messages.content(generationComplete=True))
            await conversation.until(lambda: session and session.close, seconds)
            await conversation.send(session, messages.turn_complete("IDLE" * thinking))

    async def see_out(self) -> None:
        """Watch what becomes of one leg once the other is quiet, or has ended."""
        conversation, caller = self._conversation, self.first
        if caller is None:
            return

        def connected() -> bool:
            return any(one.close is None for one in conversation.own)

        await caller.heard_out(_HEARD_OUT)
        if self.hung_up:
            await conversation.until(
                lambda: all(one.ready or one.close for one in conversation.own)
            )
            await conversation.until(lambda: not conversation.state.connection.calls.open)
            await conversation.until(lambda: not connected(), _WATCH)
        elif self.dialled and not connected():
            caller.speak(_UTTERANCE * 1000)
            await conversation.until(lambda: caller.closed or connected(), _WATCH + _UTTERANCE)

    async def stop(self) -> None:
        self._observed.has_caller = self.first is not None
        for caller in self._conversation.callers:
            await caller.stop()

    async def _dial(self) -> Caller:
        assert self._line
        dialect = self._directions.caller or DIALECTS.get(self._line.network or "", PCM)
        caller = self._conversation.add_caller(partial(Caller, dialect))
        await caller.dial(self._line.url, self._line.connect, self._conversation.timeout)
        return caller
