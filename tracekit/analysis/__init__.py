"""Joins a file to the reducer and the rules. Every command reads a trace through here, so
`check`, the debugger, SQL, exports and test verdicts cannot disagree.

    run       one streaming pass: findings, calls, measures and cost
    loaded    a whole trace in memory, with the state at every step
"""
