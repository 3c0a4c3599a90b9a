description: >-
  One question and its answer. It shows which model the client uses.
  Every order of the search has the same `injects`.
injects:
  - pending-call-at-idle  # the model may stop, or be interrupted, with a call open
  - repeated-call  # and may ask for the same thing twice
steps:
  - await: user
  - finish: 0
