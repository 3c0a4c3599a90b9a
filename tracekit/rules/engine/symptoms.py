"""The kinds of trouble that a finding can show or explain.

Code outside a rule asks for these, never for a rule's name.
"""

from enum import Enum, auto


class Symptom(Enum):
    READY_EARLY = auto()  # the app said that it was ready while the model was working
    STUCK_BUSY = auto()  # the app said that it was busy after the model had finished
    CALL_DROPPED = auto()  # the app stopped tracking a call that was open
    NO_ANSWER = auto()  # a call got no response
    TOOL_RAISED = auto()
    DUPLICATE_ACTION = auto()
    CALL_LOST = auto()  # a connection ended with a call open
    LATE_RESULT = auto()  # a result was sent after its connection had ended
    EARLY_TURN = auto()  # the client sent a turn while the model was working
    SILENCE = auto()  # the caller waited and heard nothing
    UNPLAYED = auto()  # the model's speech reached the app, and not the caller
    UNHEARD = auto()  # the server did not react to what the client sent
    CONTEXT_LOST = auto()  # a new connection began without the conversation so far
    CLOSE = auto()  # the connection ended badly
    CUT_OFF = auto()  # the process ended in mid-call
    EXPOSED_KEY = auto()
    REDUCER_WRONG = auto()  # the function given to --reducer lost track of the model
