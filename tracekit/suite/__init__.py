"""An acceptance suite for choosing between models, or checking a client. See docs/compare.md.

suite.yaml   twelve tasks, as data
command      `python -m tracekit.suite`: runs a client through them
caller       what the client is given: what is said in a task, and when
progress     how far the model has got, read from the client's socket
backend      the tools, answering from the suite's data
client       the client that is used unless you give your own
script       a scripted stand-in for the model, for runs with no key
"""
