"""Starts the user's client against the local server, and collects the result."""
