"""Queues a call's events in memory, and writes them to its trace on another thread."""
