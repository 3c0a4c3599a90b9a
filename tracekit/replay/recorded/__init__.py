"""Plays the server's side of a recorded trace to a client."""
