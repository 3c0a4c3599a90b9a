"""`tracekit bisect`: asks the service itself which part of a refused call it objects to.

    refusal       what the service said, and whether two answers are the same
    recorded      the refused connection of a trace: its setup, its early frames and its refusal
    placeholders  those frames with nothing of the call's own left in them
    request       a request as a tree, and any selection from it as frames that are well formed
    service       one connection for each attempt, with the user's own SDK settings
    search        the smallest selection that is still refused
    run           makes the refusal come again, and then searches
    script        that selection as a program for a bug report

Nothing here knows what any model accepts.
"""
