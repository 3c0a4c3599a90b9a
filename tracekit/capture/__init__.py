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

What is patched, from `wrap` or `instrument` on unless it says otherwise:

    the SDK's `connect`     it sends the setup and reads the reply before there is a session to wrap
    websockets' `connect`   for a raw client; only by `instrument`
    each server's WebSocket class, and the streams of PyAudio and sounddevice
                            for the caller's leg; only if the app imports that library
    the loop's create_task  to follow tools, while that loop has a recorded connection. The app's
                            task factory and exception handler work as before, on uvloop too
    logging.Logger.filter   and one loguru sink, from the first connection on
    the SIGTERM handler     if it is the default, while a trace is open; `signal.signal` and
                            `signal.getsignal` keep ours out of the app's sight
"""
