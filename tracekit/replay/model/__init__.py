"""A Live server on loopback that real clients connect to."""
