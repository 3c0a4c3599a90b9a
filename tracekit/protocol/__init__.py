"""What the Live wire says, as typed, frozen values. No I/O.

    shape      the fields we know, their spelling, and what kind of value each holds
    parts      one class for each thing that a frame or a signal can say
    messages   wire message -> parts
    signals    closes, gaps and the app's signals -> parts
    event      one line of a trace: who spoke, when, and the parts
    profiles   how the models differ
    describe   an event as one readable line

Parsing never raises, and finds the same parts in a redacted message as in the original.
"""
