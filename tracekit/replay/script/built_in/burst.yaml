description: >-
  Audio, empty frames, three calls in one frame and the turn's end all arrive at once.
  A correct client keeps reading while its tools run, and answers every call.
fails_on: [receiver-stalled]
tools_optional: true
steps:
  - await: user
  - {say: Let me check all three., seconds: 2, at_once: true}
  - send: {}
  - send: {serverContent: {}}
  - call: [a, b, c]
  - send: {}
  - turn: continues
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
