description: >-
  A newer handle arrives, then an update with none, and then the socket drops.
  A correct client resumes with the newest handle that it was given.
fails_on: [handle-outdated]
steps:
  - await: user
  - say: One moment.
  - handle: new
  - handle: unresumable
  - pause: 1.5
  - close: 1006
  - await: reconnect
  - say: Here is what I found.
  - turn: ends
