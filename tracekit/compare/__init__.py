"""Compares traces, or groups of traces, with each other.

calls         the calls that are compared, and how to split them
triage        warnings, errors and bad outcomes grouped by cause
traits        what a group's calls share, and healthy ones do not
choosing      which two releases to compare
releases      which groups are new, worse or gone in the later one
overall       whether it is worse in its outcomes, latency or cost
groups        models, or the values of a tag, side by side
suite         what each task should do; `grading` holds a trace against it
differences   where two traces part ways
statistics    percentiles, intervals and the test for a change in a rate
"""
