"""A local Live server that real clients connect to, and what it plays to them.

What it plays is a *script*: a recorded trace or a scenario. A script waits for what the client
does, such as answering a call, and not for the same bytes as before.

    model           accepts clients, refuses what the service refuses, and keeps the state
    recorded        a trace as a script, and whether each of its findings came back
    scenarios       a scenario as a script, and the verdict on the client
    scenario        loads scenario files
    explore         searches for the order of events that breaks a client
    harness         starts a client against the server, and collects the result
    clock           the virtual clock, on which a wait takes no time
    fixture         all of that inside a test; `pytest_plugin` loads it on first use
"""
