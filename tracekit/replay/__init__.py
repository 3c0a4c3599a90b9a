"""Tests a client against a local model and a simulated caller.

A scenario file, a recorded trace and the search each make a *script*. One player plays it, and
writes what it saw into the trace. The rules then judge that trace, as they would a real call's.

    script     the steps, and the ways to get them
    player     plays a script to both ends of the app
    model      the local Live server: what it accepts, refuses and says
    caller     dials the app, speaks and listens
    harness    starts the app, and makes the trace of a run
    clock      the virtual clock, on which a wait takes no time
    judge      the verdict of `test` and of `replay`
    explore    generates scripts, and shrinks those that fail
    deadlines  how long the client is given
    serve      a server that stays up
    fixture    all of that inside a test; `pytest_plugin` loads it on first use
"""
