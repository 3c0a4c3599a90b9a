"""What a run's findings mean. Only rules find faults, so `check` on its trace finds the same.

findings     those of a run, which of them are the client's, and which the clock may have caused
verdict      pass, fail or not checked
tester       `tracekit test`: each scenario once, and again where the first run is in doubt
replay       `tracekit replay`: one trace, played and judged
recurrence   whether each finding of that trace is still there, gone or not reproduced
"""
