"""Recording a live call, without ever harming it.

On the event loop, work is a timestamp and an append. Everything else is on one writer thread.

    sdk          wrap() and instrument(): put a tap on each socket that the SDK opens
    socket       the websockets connection class that reports to a tap
    tap          one connection: frames, when the app read them, the close
    ticker       the slow tick that samples watches and notices a blocked loop
    watch        the app's getters
    recording    what the app holds: conversation(), recording(), watch(), mark()
    tape         one trace's queue, within a memory budget
    spool        one trace's file, through full disks and resumptions
    writer       the thread that moves tapes to spools
    trouble      one warning for each thing that goes wrong
    options      where to record, and how much
    handshake    the credentials in a request

From outside the app:

    proxy/       the recording reverse proxy
    runner       the user's command, its signals and its end
    environment  the variables that redirect or instrument a child
    child        how a Python child instruments itself (through startup/) and reports back
"""
