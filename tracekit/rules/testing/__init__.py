"""Faults that are certain only in a test, where the player knows what it asked of the client."""
