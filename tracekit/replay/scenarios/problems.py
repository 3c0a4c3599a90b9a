"""The ways in which a client can fail a step. A report shows them where it shows a rule's name."""

from enum import StrEnum


class Problem(StrEnum):
    NO_SETUP = "no-setup"
    CRASH = "crash"
    HANG = "hang"
    NO_RESPONSE = "no-response"
    HUNG_UP = "hung-up"
    LEFT_AT_TURN_COMPLETE = "left-at-turn-complete"
    NO_RECONNECT = "no-reconnect"
    RECONNECT_LOOP = "reconnect-loop"
    NO_HANDLE = "no-handle"
    SESSION_STUCK = "session-stuck"
    WRONG_RESULT = "wrong-result"
    UNEXPECTED = "expectation-failed"


ABOUT_CONNECTING = (
    Problem.HUNG_UP,
    Problem.LEFT_AT_TURN_COMPLETE,
    Problem.NO_RECONNECT,
    Problem.RECONNECT_LOOP,
    Problem.NO_HANDLE,
    Problem.SESSION_STUCK,
)
