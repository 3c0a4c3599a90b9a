"""The acceptance suite of `tracekit.suite`, with the reference agent as its client."""
