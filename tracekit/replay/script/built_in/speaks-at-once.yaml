description: >-
  The caller speaks while the app is still connecting to the model.
  A correct app keeps those words, and sends them once it has connected.
needs: [server]
fails_on: [caller-audio-lost]
steps:
  - delay_setup: 1.5
  - speak: 1.2
  - await: user
  - {say: Here is what I found., seconds: 1}
  - turn: ends
