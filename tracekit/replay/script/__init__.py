"""A script is a list of steps for the player. A scenario is a script that is kept in a file.

steps        each kind of step, and `Script`
scenarios    finds, reads and writes scenario files; the built-in ones are in `built_in/`
notation     steps as they are written there
from_trace   a recorded conversation as a script
callers_moves  what its caller did
pacing       the same at another speed
tools        the tools that the user lets a script call
schemas      what a tool declares of its arguments, and values in the types that it declares
"""
