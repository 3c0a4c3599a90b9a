description: >-
  The tool is called with arguments that make it fail.
  A correct client answers with an error and does not report success.
fails_on: [completion-before-result]
steps:
  - await: user
  - say: Let me check.
  - {call: a, args: failing}
  - turn: continues
  - await: error
  - pause: 0.3
  - say: Sorry, that did not work.
  - turn: ends
