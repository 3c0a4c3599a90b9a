description: >-
  The model stops working while a call is open.
  A correct client still answers the call, and does not report success before it has the result.
needs: [non-blocking]
injects: [pending-call-at-idle]
fails_on: [completion-before-result]
steps:
  - await: user
  - say: Let me check.
  - call: a
  - turn: ends
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
