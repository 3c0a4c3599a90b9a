description: >-
  A call arrives after goAway, with time to spare.
  A correct client answers it, and reconnects in time.
fails_on: [result-across-reconnect]
steps:
  - await: user
  - say: Let me check.
  - go_away: 30
  - call: a
  - turn: continues
  - finish: 0
  - await: reconnect
