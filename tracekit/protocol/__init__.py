"""What the Live wire says, as typed, frozen values. No I/O.

    shape       the fields we know, their spelling, and what kind of value each holds
    values      scalars out of untrusted JSON
    audio       the size, level and container of a chunk
    parts       one class for each thing that a frame or a signal can say
    messages    wire message -> parts
    signals     closes, gaps and the app's signals -> parts
    places      places in the app's code, and the signals about that code
    event       one step of a trace: who spoke, when, and the parts
    runs        consecutive routine frames, as columns
    profiles    how the models differ
    frameworks  which framework a handshake names
    describe    an event as one readable line

Parsing never raises, and finds the same parts in a redacted message as in the original.
"""
