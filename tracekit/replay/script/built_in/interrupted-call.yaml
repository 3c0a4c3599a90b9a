description: >-
  The caller interrupts while a call is open, and the model does not cancel it.
  A correct client still answers the call.
needs: [non-blocking]
fails_on: [call-forgotten]
injects: [pending-call-at-idle]
steps:
  - await: user
  - say: Let me check.
  - call: a
  - turn: interrupted
  - finish: 0
