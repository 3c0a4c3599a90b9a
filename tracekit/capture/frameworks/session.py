"""One user call inside a framework, and what an adapter reports about it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias
from weakref import WeakSet

from tracekit.capture.caller.room import Room
from tracekit.capture.frameworks import adapters
from tracekit.capture.frameworks.loader import hook_moved
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.warn_once import harmless

Side: TypeAlias = Literal["app", "caller"]

_begun_here: WeakSet[object] = WeakSet()  # conversations, other than the app's own


@harmless
def begin(framework: str, joining: "FrameworkSession | None" = None) -> "FrameworkSession":
    """A call with a trace of its own, unless it joins another or the app's `conversation()`."""
    with _context_kept():
        if joining:
            adapters.enter(joining.recording)
        elif recording.current_conversation.get() in _begun_here:
            recording.current_conversation.set(None)  # a call may start the next one
        apps_own = recording.current_conversation.get()
        conversation = adapters.begin({"framework": framework})
    if conversation is not apps_own:
        _begun_here.add(conversation)
    call = FrameworkSession(framework, conversation)
    if joining and joining.recording is conversation:
        call.playback, call.room = joining.playback, joining.room
    return call


class FrameworkSession:
    """Every connection opened while it is `current` goes into one trace."""

    def __init__(self, framework: str, conversation: recording.Conversation) -> None:
        self.framework = framework
        self.recording = conversation
        self.playback = Playback(conversation)
        self.room: Room | None = None  # the caller's leg, if the framework carries it
        self.ended_by: Side | None = None
        self._plays = self._finished = False

    @contextmanager
    def current(self) -> Iterator[None]:
        """Tasks started inside belong to this call for good. The app's own task only meanwhile."""
        with _context_kept():
            adapters.enter(self.recording)
            yield

    @contextmanager
    def hooking(self) -> Iterator[None]:
        """For code that leans on the framework's names, which a new release may have changed."""
        try:
            yield
        except Exception as error:
            hook_moved(self.framework, error)

    def watch(self, **getters: Callable[[], object]) -> None:
        adapters.watch_by_default(self.recording, getters)

    def has_room(self) -> Room:
        """The framework carries the caller's audio. Say so before the call connects."""
        self.room = self.room or Room(self.recording.buffer)
        return self.room

    def has_output(self) -> None:
        """The framework plays this call's audio, and `playback` will be told of it."""
        self._plays = True
        self.watch(playback_ms=self.playback.playing_ms)

    @harmless
    def hang_up(self, by: Side | None, drops_speech: bool = False) -> None:
        """`by` is None if nothing shows who it was.

        What the app does once the caller has gone cuts nothing short, so it is left out. So is a
        caller who leaves because the app has ended the call.
        """
        if self._finished or self.ended_by == "caller":
            return
        earlier, self.ended_by = self.ended_by, by
        if self.room and by and (by == "caller" or drops_speech):
            self.room.closed(earlier or by)
        if earlier and by == "caller":
            return
        lost = drops_speech and self._plays
        unplayed = {"unplayed_ms": round(self.playback.unplayed_ms())} if lost else {}
        adapters.mark_here(self.recording, "hang_up", by=by, **unplayed)

    def finish(self) -> None:
        self._finished = True
        if self.room and self._plays:
            self.room.closed("app")
        with _context_kept():
            adapters.finish(self.recording)


class Playback:
    """The speech that is still to be played.

    No framework shows its queue, so this counts what was handed over and lets it drain in real
    time. It errs low: a finding needs speech that is really there.
    """

    def __init__(self, to: recording.Recording) -> None:
        self.playing = False
        self._to = to
        self._ends = 0.0

    def queued(self, seconds: float) -> None:
        self._ends = max(self._ends, time.monotonic()) + seconds

    def started(self) -> None:
        self.playing = True

    def stopped(self, flushed: bool) -> None:
        if self.playing:
            self._to.mark("playback_flushed" if flushed else "playback_drained")
        self.playing, self._ends = False, 0.0

    def unplayed_ms(self) -> float:
        return max(0.0, self._ends - time.monotonic()) * 1000

    def playing_ms(self) -> float:
        return self.unplayed_ms() if self.playing else 0


@contextmanager
def _context_kept() -> Iterator[None]:
    outer = recording.current.get(), recording.current_conversation.get()
    try:
        yield
    finally:
        recording.current.set(outer[0])
        recording.current_conversation.set(outer[1])
