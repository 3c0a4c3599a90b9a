"""Writes, reads and verifies the lines of a trace file."""
