"""The kinds of trouble that a finding can show or explain.

Code outside a rule asks for these, never for a rule's name.
"""

from enum import Enum, auto


class Symptom(Enum):
    READY_EARLY = auto()  # the app said that it was ready while the model was working
    STUCK_BUSY = auto()  # the app said that it was busy after the model had finished
    CALL_DROPPED = auto()  # the app stopped tracking a call that was open
    NO_ANSWER = auto()  # a call got no response
    DUPLICATE_ACTION = auto()
    SILENCE = auto()  # the caller waited and heard nothing
    CLOSE = auto()  # the connection ended badly
    EXPOSED_KEY = auto()
    REDUCER_WRONG = auto()  # the function given to --reducer lost track of the model
