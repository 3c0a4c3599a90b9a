"""Recording a Node app, through a script that `NODE_OPTIONS` loads before the app's own code.

Under `record`, the app still connects to the service itself, with its own proxy and certificates.
The script copies each Live message to the collector, so the call never depends on tracekit.

Under `test` and `record --proxy`, a server of ours has the messages already. The script then adds
only the places in code, as signal frames. Under `test` it also sends every Live connection there.

    preload.cjs      the entry. Whatever fails below it, the app starts
    sockets.cjs      finds the Live sockets of `ws` and of the built-in WebSocket
    connection.cjs   what is reported about one of them, and about uncaught exceptions
    places.cjs       a stack as places in the app's code
    channel.cjs      copies to the collector, without ever making the app wait
    collector        the other end: those copies as traces
"""
