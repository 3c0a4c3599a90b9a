description: >-
  A long reply arrives much faster than it plays.
  A correct app gets all of it to the caller, in order and at the right speed.
needs: [caller]
fails_on: [speech-lost, speech-distorted, malformed-caller-frame, choppy-playback]
steps:
  - await: user
  - {say: Let me go through all of it with you., seconds: 12, at_once: true}
  - turn: ends
