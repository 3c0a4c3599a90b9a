"""The caller's leg: the socket, or the sound card, between the app and its caller.

    coding      how samples are stored, and the signs and levels of audio in any such coding
    dialects    the frames of each phone network, and of an app's own page
    meaning     what a frame says, whatever its dialect
    wire        what each frame of one call means
    own_json    audio and flushes in JSON that nobody has described
    waveform    audio that entered the app, kept so that it can be found again
    follower    finds it in the audio that leaves the app
    batches     frames of audio as the columns of an event
    leg         the frames of both legs -> the events of the caller's
    signals     those events -> parts
    describe    a part as one line

A test and a recording both feed a `Leg`, so they give the same events. Nothing here does I/O or
reads a clock.
"""
