"""An acceptance suite for choosing between models. See docs/compare.md.

suite.yaml   twelve tasks, as data
__main__     runs the reference agent through them
caller       what is said in a task, and when
backend      the tools, answering from the suite's data
script       a scripted stand-in for the model, for runs with no key
"""
