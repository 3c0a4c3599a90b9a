"""A Gemini Live voice agent to copy.

agent      the caller's side, and the parts put together
server     server state, and each model's setup
receiver   what the server's messages mean
connection resumption and fallback
tools      calls: validation, deadlines, cancellation and side effects
results    results on their way to the caller
audio      the microphone and playback
billing    two example tools
bugs       variants with one bug each; leave it behind when you copy the rest
"""
