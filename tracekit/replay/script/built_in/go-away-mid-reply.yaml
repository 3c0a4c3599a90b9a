description: >-
  goAway arrives in the middle of a reply that comes much faster than it plays.
  A correct app stays until the reply has ended, or is back at once.
needs: [server]
fails_on: [slow-close]
# An app that leaves at once never reads the speech that crosses its close.
injects: [speech-lost]
steps:
  - await: user
  - {say: Let me go through all of it with you., seconds: 1, at_once: true}
  # A go_away step would give the app a moment before the next frame.
  - send: {goAway: {timeLeft: 50s}}
  - {say: There is more., seconds: 4, at_once: true}
  - turn: ends
