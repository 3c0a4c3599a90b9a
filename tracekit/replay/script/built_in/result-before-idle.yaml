description: >-
  The model works on after it has the result.
  A correct client stays busy until the model is done.
needs: [busy]
fails_on: [reset-on-turn-complete]
steps:
  - await: user
  - say: Let me check.
  - call: a
  - turn: continues
  - await: results
  - pause: 0.5
  - {say: "I have it, one moment.", only: extended-thinking}
  - {turn: continues, only: extended-thinking}
  - pause: 0.7
  - say: Here is what I found.
  - turn: ends
