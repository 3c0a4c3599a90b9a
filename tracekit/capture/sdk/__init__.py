"""Records the model's leg: the connections that google-genai, or the app itself, opens.

patch      wrap() and instrument(): make the SDK's `connect` use our connection class
raw        the same for an app that calls websockets' `connect` with a Live URL
socket     that class, which reports to a tap
attempt    one call of `connect`: which trace it joins, and how it ended
"""
