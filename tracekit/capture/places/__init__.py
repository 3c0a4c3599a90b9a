"""Finds the lines of the app's code that a trace should name.

Only file names, line numbers, function names and exception types are kept. Nothing here changes
what the app can observe, and no stack is taken for an audio frame.

    listeners   who listens to a tap, and in what order
    ticker      a slow tick for each event loop, which also notices that the loop is blocked
    stack       the frames of running code, a waiting task or an exception
    files       whose code a file is, its relative path and its checksum
    new_tasks   notices each task that a recorded call creates
    task_state  whether one task waits or how it ended, and where
    calls       open tool calls, and which of them a task's arguments refer to
    tasks       what became of the task that works on each call
    tool_calls  keeps those up to date from a tap's frames
    receiver    frames that are read late or never, and where the receiving task was
    getters     the values that the app has asked to have watched
    blocking    the line that blocks the event loop, and whose call ran it
    starvation  the time that a busy machine gave to others
    logs        the app's warnings and errors, from logging and loguru
    changes     the line that changed a watched value, in tests only
"""
