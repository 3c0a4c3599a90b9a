"""Runs rules over a stream of events."""
