"""One screen or dialog each."""
