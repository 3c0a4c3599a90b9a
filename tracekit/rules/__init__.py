"""Rules look at each step of the reducer, and at the end of a trace, and yield findings.

    rule        what a rule is, what it can see, and a finding
    needs       the evidence that rules depend on, and how a user supplies it
    checker     runs the rules over a stream of events
    catalogue   every rule, by name

The rules themselves are in `reset`, `lifecycle`, `calls`, `responses`, `setup`, `audio` and
`connection`. A false alarm costs more than a miss: without its evidence a rule stays silent.
"""
