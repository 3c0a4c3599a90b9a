"""Plays a scenario to a client, and judges how it reacted."""
