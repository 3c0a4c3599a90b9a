"""A local Live server that real clients connect to, and what it plays to them.

server    loopback and TLS; gives each connection to a script, as a `Peer`
frames    the server's messages, for writing scripts
"""
