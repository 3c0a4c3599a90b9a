"""Compares traces, or groups of traces, with each other.

triage        warnings and errors grouped by cause
releases      which of those groups are new, worse or gone in the latest release
groups        models, or the values of a tag, side by side
suite         what each task should do; `grading` holds a trace against it
differences   where two traces part ways
statistics    percentiles, intervals and the test for a change in a rate
"""
