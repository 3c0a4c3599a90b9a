description: >-
  Sentences end while a call is open.
  A correct client stays busy and keeps the call.
needs: [busy, non-blocking]
fails_on: [reset-on-turn-complete]
steps:
  - await: user
  - say: Let me check.
  - call: a
  - turn: continues
  - {say: Still looking., only: extended-thinking}
  - {turn: continues, only: extended-thinking}
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
