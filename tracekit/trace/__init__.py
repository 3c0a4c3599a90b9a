"""Trace files, and the logs that can be read in their place.

Writing:  entry -> redaction -> format.encoder -> lines, chained and signed
Reading:  source -> conversation and format.reader, or importers -> events and runs

    folder         finds traces on disk
    source         opens any readable file
    conversation   reads the files of one conversation as one trace
    header         a trace's first line
    verify         whether a trace is whole, and who signed it
    lines          a file as blocks of lines, unzipped if need be
    limits         what is refused, and JSON parsing within that
    writers        whether the process that was writing a trace is alive
    handshake      the credentials in a WebSocket handshake
    keys           the digest, signing and seal keys
    importing      stores a log as a trace
    pruning        which traces may be deleted

docs/format.md and schemas/ describe the format.
"""
