"""Plays a scenario to a client, and judges how it reacted.

steps          a scenario's steps as values, read from a file and written back
allowed_tools  the tools that the user lets a scenario call
player         takes the steps one by one, and waits for the client
model          the frames that the client's model would send for each step
reconnection   follows the client from one connection to the next
expectations   the `expect` step
observed       what the player saw, for the verdict and for `explore`
problems       the kinds of failure that no rule describes
evidence       what the traces add: watched values, and places in code
verdict        pass, fail or not checked
runs           `tracekit test`: each scenario once
built_in/      the scenarios that come with tracekit
"""
