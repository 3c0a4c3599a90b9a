"""Records the connections that google-genai opens.

patch      wrap() and instrument(): make `connect` use our connection class
attempt    one call of `connect`: which trace it joins, and how it ended
socket     that class, which reports to a tap
tap        one connection: its frames, when the app read each, and the close
payloads   the little that must be read from a frame on the event loop
"""
