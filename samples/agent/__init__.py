"""A Gemini Live voice agent to copy. Each kind of state has one owner.

agent      the server: connections, turns, resumption and fallback
tools      calls: validation, deadlines, cancellation and side effects
audio      the microphone and playback
billing    two example tools
bugs       variants with one bug each; leave it behind when you copy the rest
"""
