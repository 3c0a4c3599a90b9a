description: 'When refund is called and the caller interrupts: the app dropped refund
  call_a from pending, and did not answer it.'
fails_on: [call-forgotten]
injects: [pending-call-at-idle, repeated-call]
steps:
  - await: user
  - {call: a, tool: lookup_invoice, args: {invoice_id: INV-2}}
  - {turn: continues, with: [usage]}
  - {turn: interrupted, with: [usage]}
  - {cancel: a, may_cross: true}
  - send: {serverContent: {}}
  - caller: 'One more thing, please.'
  - close: 1006
  - await: reconnect
  - call: {b: {tool: refund, args: {invoice_id: INV-1}}, c: {tool: refund, args: {invoice_id: INV-1}}}
  - call: {b: {tool: refund, args: {invoice_id: INV-1}}, c: {tool: refund, args: {invoice_id: INV-1}}}
  - {cancel: b, may_cross: true}
  - handle: new
  - {say: Let me see., seconds: 1.6, at_once: true}
  - {turn: interrupted, with: [usage]}
  - pause: 0.55
  - caller: 'One more thing, please.'
  - {cancel: c, may_cross: true}
  - call: {d: {tool: lookup_invoice, args: {invoice_id: INV-2}}, e: {tool: refund, args: {invoice_id: INV-1}}}
  - {call: f, tool: refund, args: {invoice_id: INV-1}}
  - send: {serverContent: {outputTranscription: {finished: true}}}
  - {say: Let me see., seconds: 1.6, at_once: true}
  - {turn: continues, one_frame: true, with: [usage]}
  - {turn: interrupted, with: [usage]}
  - pause: 0.55
  - caller: 'One more thing, please.'
  - await: results
  - {say: Let me see., seconds: 1.6, at_once: true}
  - {turn: ends, one_frame: true, with: [transcript]}
  - send: {serverContent: {interactionStatus: IDLE}}
  - finish: 5.5
