"""`tracekit demo`: two agents, the real SDK, and a scripted server. Every call is synthetic.

agents    the naive agent and the correct one
calls     what the server says, and the run that records both agents
"""
