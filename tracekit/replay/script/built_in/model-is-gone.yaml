description: >-
  The socket to the model drops, and every attempt to reconnect is refused.
  A correct app tells the caller, or ends the call.
needs: [server]
fails_on: [caller-left-in-silence]
steps:
  - await: user
  - say: Here is what I found.
  - turn: ends
  - refuse: 1000
  - close: 1006
  - await: reconnect
