"""The recording reverse proxy.

It is not a WebSocket endpoint. Once the upstream has accepted a handshake, bytes are copied both
ways and only read in passing, so pings, fragments, close codes and back-pressure are the two
ends' own, and no timeout of ours runs while both are there.

    upstream   the one place that requests go to
    dial       opens a verified connection to it
    server     listens on loopback
    forward    passes on one client's requests and their answers
    http       one side of an HTTP/1.1 connection
    relay      copies a WebSocket's bytes
    frames     finds the messages in those bytes. No I/O
    recorder   turns one connection's messages into a trace
"""
