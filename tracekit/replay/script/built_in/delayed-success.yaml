description: >-
  The model says that it will check and ends the sentence. The call comes later.
  A correct client keeps listening, answers the call and waits for the model's answer.
fails_on: [reset-on-turn-complete, left-at-turn-complete]
tools_optional: true
steps:
  - await: user
  - say: Let me check.
  - turn: continues
  - pause: 1.2
  - call: a
  - {turn: continues, only: standard}
  - await: results
  - pause: 0.3
  - say: Here is what I found.
  - turn: ends
