"""One HTML file that holds all it needs. Everything on it is worked out here, in Python.

pages      the three kinds of page: one call, many calls, a test run
document   the file around them, with its content security policy
call       one call: its `verdict`, `findings`, `timeline` and `tables`
data       the timeline and every step, for the script
sound      the audio, made small
overview   many calls, with `plots`
results    a run of `test` or `explore`
markup     elements that escape their text
script/    draws the timeline and the event list, and handles keys. It judges nothing
style/     light, dark and print
"""

from tracekit.export.html.pages import write_cases

__all__ = ["write_cases"]
