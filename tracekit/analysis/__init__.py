"""Joins a file to the reducer and the rules. Every command reads a trace through here, so
`check`, the debugger, SQL, exports and test verdicts cannot disagree.

    run            one streaming pass: findings, calls, measures and cost
    batch          many files, on all cores
    loaded         `tracekit.load` and `tracekit.check`
    records        the state and the calls as plain values
    user_reducer   the user's own handler beside our reducer; `sdk_messages` builds its input
"""
