"""Rules watch each step of the reducer, and report findings.

`engine` says what a rule is and runs rules over events. `catalogue` finds every rule in the
families `lifecycle`, `tools`, `setup`, `audio` and `connection`. `close_causes` has what is known
of why connections close, and `frameworks` the advice for each framework.

A false alarm costs more than a miss: without its evidence a rule stays silent.
"""
