"""Records the connections that google-genai opens.

patch      wrap() and instrument(): make `connect` use our connection class
attempt    one call of `connect`: which trace it joins, and how it ended
socket     that class, which reports to a tap
"""
