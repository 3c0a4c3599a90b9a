"""`tracekit explore`: searches the orders of events for one that breaks a client.

Each order is a script's steps, and is played and judged as `tracekit test` would.

    grammar        which step the client's model could take next
    moves          random steps of each kind
    generate       whole orders, steered towards reducer states not yet seen
    recorded       a recorded call as orders
    faults         what went wrong in a run, and whether two runs went wrong in the same way
    wrong_results  notices a call that got another call's result
    shrink         a failing order with the fewest and simplest steps
    describe       an order in words
    search         puts these together, and saves what it finds
    summary        the result as text and as JSON

Hypothesis is the model, and is not used: it runs one example at a time and in this process,
while an order takes a process of its own and several run side by side.
"""
