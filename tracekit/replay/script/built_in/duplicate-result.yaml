description: >-
  The same call is delivered twice.
  A correct client runs it once and answers it once.
fails_on: [duplicate-execution, duplicate-response]
steps:
  - await: user
  - say: Let me check.
  - call: a
  - call: a
  - turn: continues
  - await: results
  # However slow the tool is, a second answer to the first call comes before this one's.
  - call: b
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
