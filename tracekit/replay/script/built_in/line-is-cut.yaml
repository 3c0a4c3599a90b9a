description: >-
  The caller's line is cut in the middle of a reply.
  A correct app closes its session with the model.
needs: [server]
fails_on: [session-outlives-caller]
steps:
  - await: user
  - {say: Let me go through it., seconds: 1}
  - hang_up: abruptly
  - {say: There is more., seconds: 0.5}
  - turn: ends
