"""A virtual clock for a client and a local server that share a process.

Time stands still while either has something to do, and jumps to the next timer when neither has.
While real work is under way, such as a request to a test backend, it runs at its real speed.

    virtual     runs the server's event loop in the gaps of the client's, and decides when to jump
    timeline    the time itself, which stands still, flows or jumps
    real_work   finds I/O, threads and subprocesses that a jump would overtake
    memory      connects the two loops without the system's network
    hooks       replaces the standard library's clocks, and three methods of asyncio's loop
    loops       the only code that reads an asyncio loop's private fields
"""
