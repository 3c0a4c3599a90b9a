description: >-
  The caller hangs up while the app is still connecting to the model.
  A correct app leaves no session open.
needs: [server]
fails_on: [session-outlives-caller]
steps:
  - delay_setup: 1.5
  - hang_up: politely
