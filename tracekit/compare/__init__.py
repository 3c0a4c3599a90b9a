"""Compares traces, or groups of traces, with each other."""
