"""How long the client is given, in seconds."""

TIMEOUT = 20.0  # for anything that it has to do
SLOW_START = 6  # times as long, for one that is still hard at work on its imports
GRACE = 3.0  # and for what it may do
TO_LEAVE = 1.5  # after the end; an app that has stopped reading shows it after one second
APART = 0.01  # between two connections, whose recordings are told apart by when they began
