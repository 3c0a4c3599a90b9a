"""Stand-ins for the audio libraries, behind which is the simulated caller.

    card         the one sound card, which a `Caller` can be plugged into
    stream       a stream on it, blocking or with a callback
    pyaudio      that stream as PyAudio has it
    sounddevice  and as sounddevice has it

With no caller plugged in, the microphone is silent and the speaker plays to nobody.
"""
