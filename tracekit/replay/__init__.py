"""A local Live server that real clients connect to, and what it plays to them.

A *script* is a recorded trace or a scenario. It advances by cause, not by equal bytes.

    server         loopback and TLS; gives each connection to a script, as a `Peer`
    frames         the server's messages, for writing scripts
    script         how long any script waits, and how it can end
    admission           lets clients in: it records them and answers their setup
    closes         what the service refuses, and close codes
    conversation          the server's side of a conversation: it sends, and waits for causes
    turns            when the user's turn is over
    steps           a trace as things to send and things to wait for
    restore        a redacted frame as one that a client accepts
    placeholders   values that fit a tool's schema
    patterns       a string that matches a pattern
    rerun          plays steps
    scenario       loads `scenarios/*.yaml` and the user's own
    named_tools    the tools that a scenario may call
    line           follows a scenario's client from one connection to the next
    performance    plays a scenario, in the manner of the client's model
    outcome        what came of a script: its ending, traces and findings
    verdict        pass, fail or not checked
    command        a client that is a command
    trials         runs a command once for each scenario
    fixture        a client in a test; `pytest_plugin` loads it on first use
"""
