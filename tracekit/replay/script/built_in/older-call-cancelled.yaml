description: >-
  Two calls are open and the older is cancelled.
  A correct client stops only that one, and answers the other.
fails_on: [response-after-cancel, call-forgotten]
steps:
  - await: user
  - say: I will do both.
  - call: [a, b]
  - {cancel: a, may_cross: true}
  - turn: continues
  - finish: 0
