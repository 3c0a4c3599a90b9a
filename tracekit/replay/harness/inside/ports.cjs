// What ports.py does, for Node: a fixed port is opened on loopback only, and a server that takes
// WebSockets gets a free port in its place, which is noted with its routes.
"use strict";

const { EventEmitter } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");

const { listen } = net.Server.prototype;
const { on } = EventEmitter.prototype;
const routes = new WeakMap(); // by HTTP server

// A server of the `ws` library is known by its shape, so a bundled copy is found too. One with
// `noServer`, as a page's live reloading has, is given its paths by code that cannot be read.
EventEmitter.prototype.on = function (name, listener) {
  if (name === "connection" && this.handleUpgrade && this._server) {
    routes.set(this._server, [...(routes.get(this._server) ?? []), this.options?.path ?? "/"]);
  }
  return on.call(this, name, listener);
};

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
        const paths = [...new Set(routes.get(this))];
        const note = [host, this.address().port, asked, paths, "setSecureContext" in this];
        fs.appendFile(process.env._TRACEKIT_PORTS, `${JSON.stringify(note)}\n`, () => {});
      });
    }
    listen.call(this, { ...given, host, port: moves ? 0 : asked }, ...callbacks);
  });
  return this;
};
