"""Rules about tool calls, their responses and their side effects."""
