description: >-
  A second caller dials while the first is on the line.
  A correct app keeps the two calls apart.
needs: [server]
fails_on: [crossed-calls]
steps:
  - await: user
  - say: Hello.
  - turn: ends
  - second_caller: 1.5
  - caller: One more thing, please.
  - {say: Here is what I found., seconds: 1.5}
  - turn: ends
