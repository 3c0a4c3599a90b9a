description: >-
  The caller hangs up after an answer.
  A correct app closes its session with the model.
needs: [server]
fails_on: [session-outlives-caller]
steps:
  - await: user
  - say: Here is what I found.
  - turn: ends
  - pause: 1
  - hang_up: politely
