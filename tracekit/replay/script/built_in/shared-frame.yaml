description: >-
  The last audio, a transcript, the turn's end and usageMetadata arrive in one frame.
  A correct client reads every part of it, and is no longer busy.
needs: [busy]
fails_on: [stuck-busy]
steps:
  - await: user
  - say: Here is what I found.
  - {turn: ends, with: [audio, transcript, usage]}
  - finish: 5.5
