"""Rules about how connections end and resume, and about the trace itself."""
