description: >-
  The caller interrupts with seconds of the model's audio still to play.
  A correct client drops that audio at once.
needs: [playback_ms]
fails_on: [receiver-stalled, stale-playback]
steps:
  - await: user
  - {say: Let me go through all of it with you., seconds: 8, at_once: true}
  - send: {serverContent: {generationComplete: true}}
  - pause: 0.5
  - turn: interrupted
  - pause: 1
  - say: Of course.
  - turn: ends
