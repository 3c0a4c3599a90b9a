description: >-
  A cancellation crosses the call's response.
  A correct client carries on, although the call is no longer open.
steps:
  - await: user
  - say: Let me check.
  - call: a
  - turn: continues
  - await: results
  - {cancel: a, may_cross: true}
  - pause: 0.3
  - say: Never mind, then.
  - turn: ends
