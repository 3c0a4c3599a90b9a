description: Arguments that YAML 1.1 and 1.2 read in different ways.
injects: [pending-call-at-idle, repeated-call]
steps:
  - await: user
  - call: {a: {tool: refund, args: {time: '10:30', zip: '02134', land: 'NO', count: 7, price: 1.5, big: 1.0e+20, sure: true, none: null, day: '2027-03-05', e: 1e3, o: 0o17, name: "Zo\xEB: #1"}}, b: {tool: refund, args: {time: '10:30', zip: '02134', land: 'NO', count: 7, price: 1.5, big: 1.0e+20, sure: true, none: null, day: '2027-03-05', e: 1e3, o: 0o17, name: "Zo\xEB: #1"}}}
  - await: results
  - close: 1006
  - await: reconnect
  - {say: Let me see., seconds: 1.6, at_once: true}
  - {turn: interrupted, one_frame: true}
  - pause: 0.55
  - close: 1006
  - await: reconnect
  - close: 1006
  - await: reconnect
  - caller: 'One more thing, please.'
  - say: Let me see.
  - turn: ends
  - send: {serverContent: {outputTranscription: {text: ' OK.'}}}
  - finish: 5.5
