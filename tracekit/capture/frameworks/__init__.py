"""Signals from inside Pipecat, LiveKit and ADK, with no code in the app.

    loader    attaches an adapter when its framework is imported
    adapters  what an adapter can tell the recorder
    session   one user call, and what any adapter reports about it
    pipecat, livekit, adk
              the adapters: each turns its framework's hooks into reports on a session

An adapter only listens. Whatever goes wrong in it is logged once, and the wire is still recorded.
"""
