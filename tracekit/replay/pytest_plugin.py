"""The `live_server` fixture."""
