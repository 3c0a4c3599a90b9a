"""What a rule is, and how rules are run.

rule       the base class
    step       what a rule can see, and its timers
    finding    what it reports
checker    runs the reducer and the rules over a stream of events
needs      the evidence that rules depend on, and how a user supplies it
symptoms   what a finding shows or explains
causes     links each finding to the one that explains it
tasks      words for what became of a call's task
"""
