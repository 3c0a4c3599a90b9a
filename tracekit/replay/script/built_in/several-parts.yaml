description: >-
  Each frame of a reply has several parts of audio.
  A correct app plays every part.
needs: [caller]
fails_on: [speech-lost]
steps:
  - await: user
  - {say: Here is what I found., seconds: 3, parts: 3}
  - turn: ends
