description: >-
  The caller reads nothing for a while during a reply, as on a bad connection.
  A correct app loses none of it.
needs: [server]
fails_on: [speech-lost]
steps:
  - await: user
  - read_slowly: 2
  - {say: Let me go through all of it with you., seconds: 6, at_once: true}
  - turn: ends
