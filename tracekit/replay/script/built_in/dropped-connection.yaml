description: >-
  The socket drops while a call is open, and the resumed model asks again.
  A correct client reconnects with its handle, answers the lost call with an error
  (gemini-3.8-live stays stuck until then), and acts only once.
fails_on: [result-across-reconnect]
injects: [call-lost-on-disconnect]
tools_optional: true
steps:
  - await: user
  - say: Let me check.
  - call: a
  - turn: continues
  - close: 1006
  - await: reconnect
  - say: Let me try that again.
  - call: b
  - turn: continues
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
