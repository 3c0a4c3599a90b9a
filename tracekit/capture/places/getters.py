"""Listens to a tap, reads the app's getters, and records the values that have changed."""

from collections.abc import Callable
from typing import Any

from tracekit.capture.places import changes, stack
from tracekit.capture.recorder import watch
from tracekit.capture.recorder.recording import Conversation
from tracekit.capture.recorder.tap import Tap


class Getters:
    """`pending_changed` hears of a new `pending` before it is stored."""

    def __init__(
        self,
        tap: Tap,
        own: watch.Watch,
        conversation: Conversation | None,
        pending_changed: Callable[[list[str]], None],
    ) -> None:
        self._tap, self._watch, self._conversation = tap, own, conversation
        self._pending_changed = pending_changed
        self._changes = changes.Changes(self._of_the_app) if changes.enabled else None
        self._reported: dict[str, Any] = {}

    def sample(self) -> None:
        shared = self._conversation and self._conversation.watch_for(self._tap)
        getters = self._watch.getters
        if shared and shared.getters:
            getters = shared.getters | getters
        if not getters:
            return
        if self._changes:
            news, where = self._changes.explain(lambda: watch.changes(getters, self._reported))
        else:
            news, where = watch.changes(getters, self._reported), stack.EMPTY
        if news:
            if news.get("pending") is not None:
                self._pending_changed(news["pending"])
            closing = {"closing": True} if self._tap.giving_up else {}
            self._tap.mark("state", news | closing, where)

    def stop(self) -> None:
        self._watch.clear()  # getters would keep the app's objects alive
        if self._changes:
            self._changes.stop()
            self._changes = None

    def _of_the_app(self) -> watch.Getters:
        shared = self._conversation and self._conversation.watch_for(self._tap)
        return shared.own | self._watch.own if shared else self._watch.own
