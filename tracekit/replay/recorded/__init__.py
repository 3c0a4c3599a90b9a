"""Plays a recorded trace to a client, and says whether each of its findings came back.

steps          a trace as things to send and things to wait for
player         plays those steps
restore        a redacted frame as one that a client accepts
arguments      real arguments for its calls, from the user
placeholders   stand-in arguments that fit a tool's schema
patterns       a string that matches a pattern
other_fields   stand-ins for fields that tracekit does not know
order          which frames to send early, so that a quick tool cannot overtake them
recurrence     still there, gone or not reproduced
replay         all of that for one trace, as the command and the fixture use it
"""
