description: >-
  A second call arrives while the first is open.
  A correct client answers each under its own id.
steps:
  - await: user
  - say: I will do both.
  - call: a
  - {call: b, tool: 2}
  - turn: continues
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
