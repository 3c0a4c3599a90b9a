"""Explains a bad call from general observations, whether or not a rule knows its fault.

    story         one call as the observations read it; `turns` and `traffic` are its parts
    suspect       a lead, and how much weight it has

    delays        long waits with their owners, speech that comes too slowly, a growing prompt
    marks         the caller's speech against the activity marks and the interruptions
    asked         what the setup asked for against what came
    memory        what a new connection has lost: the conversation, settings, the microphone
    words         scripts, tools that are named, and placeholders
    repeats       what is said or sent twice
    endings       what was left undone at the end
    differences   what differs from a healthy call, which `at_hand` can find

    explanation   all of these and the findings, ranked, and as JSON
    screen        the same as text

A finding is certain and can fail a build. A suspect is for someone who knows that the call went
wrong, so it may be uncertain. Nothing here gives a word, an argument or a result from a call.
"""
