"""Rules about how a session is opened and configured, and what the service refuses."""
