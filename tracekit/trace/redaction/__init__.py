"""Replaces private values before they are stored."""
