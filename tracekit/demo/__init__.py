"""`tracekit demo`: small agents, the real SDK, and a scripted server. Every call is synthetic.

agents    a naive, a correct and a hasty agent; `__main__` runs the last as a program
calls     what the server says, and the run that records the agents
phone     a Twilio bridge with one bug
search    a `test` of that bridge, and a short `explore`
"""
