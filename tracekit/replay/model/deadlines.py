"""What every script has in common: how long it waits, and how it can end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from tracekit.protocol import parts as p

if TYPE_CHECKING:
    from tracekit.replay.model.conversation import Conversation

TIMEOUT = 20.0  # seconds for anything that the client has to do
GRACE = 3.0  # and for what it may do
TO_LEAVE = 1.5  # after the end; an app that has stopped reading shows it after one second

KEEP_RECEIVING = (
    "It left at a turnComplete, which ends a sentence and not the task: "
    "keep receiving, and call session.receive() again when it ends."
)


class Unmet(Exception):
    """The client did not do what it had to. The message is a sentence that says what."""

    def __init__(
        self,
        problem: str,
        help: str | None = None,
        kind: str = "unmet",
        observed: object = None,
    ) -> None:
        super().__init__(problem)
        self.help = help
        self.kind = kind  # a stable name for this sort of problem
        self.observed = observed  # what `Script.play` would have returned


class Unchecked(Exception):
    """The script could not find out. The message says why."""

    def __init__(self, reason: str, observed: object = None) -> None:
        super().__init__(reason)
        self.observed = observed


class Left(Exception):
    """The client has closed the connection that the script goes on with."""


@dataclass(frozen=True)
class Opening:
    """How an attempt to connect is met."""

    delay: float = 0.0
    close: p.Close | None = None  # in place of setupComplete


class Script(Protocol):
    """It may be pickled and played in another process, so only what `play` returns comes back."""

    @property
    def openings(self) -> Mapping[int, Opening]:
        """By attempt, from 1. Any other is accepted at once."""

    async def play(self, conversation: "Conversation") -> object: ...
