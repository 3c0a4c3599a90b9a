description: >-
  The model calls a tool that was never declared.
  A correct client answers with an error, and carries on.
fails_on: [call-unanswered]
steps:
  - await: user
  - say: Let me check.
  - {call: a, tool: no_such_tool}
  - turn: continues
  - finish: 0
