"""Where a conversation stands after each event. Pure: no I/O and no clock.

    state      the axes: server, microphone, playback, connection, the app's own belief
    calls      the action record of each call, and the ledger that holds them
    reducer    reduce(state, event) -> state, built from `turns` and `actions`
    measures   latencies per interaction
    cost       tokens and prices per turn

States are immutable and share their structure, so keeping one per step is cheap. An event that
changes nothing returns the same object.
"""
