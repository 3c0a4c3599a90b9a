"""Records a live call without harming it. Nothing here draws a conclusion.

On the app's event loop, a frame costs a timestamp and an append. Redacting and writing happen on
one other thread.

    sdk/         wrap() and instrument(): a tap on each socket that google-genai opens
    caller/      the caller's leg: the app's own WebSocket server, or its sound card
    places/      where in the app's code a frame was sent, or a task failed, waited or blocked
    frameworks/  signals from Pipecat, LiveKit and ADK
    recorder/    the app's handle on a recording, the tap, each trace's queue, and the writer
    proxy/       a recording reverse proxy, for clients in any language
    launch/      runs the user's command with recording turned on
"""
