description: >-
  The caller asks again after an answer, and once more after interrupting one.
  A correct app passes on each question, and plays each answer.
needs: [caller]
fails_on: [speech-lost, caller-audio-lost, receiver-stalled]
steps:
  - await: user
  - {say: Here is what I found., seconds: 1}
  - turn: ends
  - caller: One more thing, please.
  - {say: Let me go through it., seconds: 1}
  - turn: interrupted
  - caller: Only the total.
  - {say: Of course., seconds: 1.5}
  - turn: ends
