// What ports.py does, for Node: a fixed port is opened on loopback only, and a server that takes
// WebSockets gets a free port in its place, which is noted.
"use strict";

const fs = require("node:fs");
const net = require("node:net");

const listen = net.Server.prototype.listen;

net.Server.prototype.listen = function (...args) {
  const given = typeof args[0] === "object" && args[0] !== null ? args[0] : { port: args[0] };
  const asked = Number(given.port);
  if (!(asked > 0)) return listen.apply(this, args);
  const host = "127.0.0.1";
  const callbacks = args.filter((one) => typeof one === "function");
  // The `ws` library adds its handler just after it has called `listen`.
  process.nextTick(() => {
    const moves = this.listenerCount("upgrade") > 0;
    if (moves) {
      this.prependOnceListener("listening", () => {
        const note = [host, this.address().port, asked, [], "setSecureContext" in this];
        fs.appendFile(process.env._TRACEKIT_PORTS, `${JSON.stringify(note)}\n`, () => {});
      });
    }
    listen.call(this, { ...given, host, port: moves ? 0 : asked }, ...callbacks);
  });
  return this;
};
