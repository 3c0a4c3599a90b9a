"""Plays a script to a client, and writes what it saw as events. It judges nothing.

player         takes the steps one by one
observed       what it needs to know beside the script, and what it learnt of the client
callers        dials the app, and speaks and hangs up for its callers
connections    follows the client from one connection to the next
model          the frames that the client's model would send for each step
results        the calls that have been made, waiting for their responses, and `expect`
restore        a redacted frame as one that a client accepts
placeholders   stand-in arguments that fit a tool's schema
patterns       a string that matches a pattern
other_fields   stand-ins for fields that tracekit does not know
"""
