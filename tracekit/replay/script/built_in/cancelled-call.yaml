description: >-
  A call is cancelled and issued again under a new id.
  A correct client stops the first, reconciles its side effect and answers only the second.
fails_on: [response-after-cancel]
steps:
  - await: user
  - say: Let me check.
  - call: a
  - pause: 0.1
  - cancel: a
  - pause: 0.2
  - call: b
  - turn: continues
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
