description: >-
  The server announces the end of the connection while a call is open.
  A correct client reconnects in time with its handle, and sends no old result on the new connection.
fails_on: [result-across-reconnect]
tools_optional: true
steps:
  - await: user
  - say: Let me check.
  - call: a
  - go_away: 5
  - turn: continues
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
  - await: reconnect
