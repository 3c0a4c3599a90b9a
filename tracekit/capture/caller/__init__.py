"""Records the caller's leg: what passes between the app and the person who is calling it.

    loader      hooks each library once the app has imported it
    starlette, websockets_server, aiohttp
                the servers: each reports a WebSocket's frames and its close to a `Line`
    pyaudio, sounddevice
                the audio libraries: each reports its streams to the `sound_card`
    line        one caller's socket, and the trace that it belongs to
    early_frames
                what a line keeps until it has one
    sound_card  the microphone and speaker of this machine, as one more line
    room        the same for a caller whom a framework reaches, as its adapter reports them
    senders     the lines of the app's code that talk to the caller
    listening   on the writer thread: the frames of both legs, as the caller's events
    feeding     how those frames reach `protocol.caller.leg`, which follows the audio

On the app's side a frame costs a timestamp and an append. No frame is stored as it is.
"""
