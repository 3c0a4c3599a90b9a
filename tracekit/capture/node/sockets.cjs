// Finds the app's Live sockets. Every other socket and request is left exactly as it is.
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");
const { Connection, harmless, whileHandling } = require("./connection.cjs");

const LIVE = /BidiGenerateContent/;
const OPEN = 1;

const wrapped = new WeakMap();
let orders;

/** `given` has a `collector` to copy to, or else the `server` of ours that takes signals. */
function install(given) {
  orders = { ...given, server: given.server ?? process.env.GOOGLE_GEMINI_BASE_URL };
  if (orders.collector) harmless(fs.writeFileSync)(`${orders.collector}.started`, "");
  const requests = { "http:": http.request, "https:": https.request };
  for (const module of [http, https]) module.request = watchedRequests(module.request, requests);
  watchBuiltIn();
}

/** Nothing if there is nobody to report this socket to. */
const connectionTo = harmless((host, target, headers) => {
  if (!(orders.collector || orders.reroute || host === new URL(orders.server).host)) return null;
  const pairs = Object.entries(headers ?? {}).map(([name, value]) => [name, String(value)]);
  return new Connection(orders.collector, target, pairs);
});

// `ws` is found by its handshake and not by its module, so a bundled copy is found too.

function watchedRequests(original, requests) {
  return function request(...args) {
    const [options, ...rest] = args;
    if (!isLiveHandshake(options)) return original.apply(this, args);
    const sent = orders.reroute ? rerouted(requests, options, rest) : original.apply(this, args);
    const connection = connectionTo(
      `${options.host}:${options.port}`,
      options.path,
      options.headers,
    );
    if (connection) watchHandshake(sent, connection);
    return sent;
  };
}

const isLiveHandshake = harmless(
  ({ path, headers }) =>
    LIVE.test(path) && Object.keys(headers).some((name) => /^upgrade$/i.test(name)),
);

/** To our server, and not by way of the app's own proxy or certificates. */
function rerouted(requests, { method, path, headers, timeout }, rest) {
  const { protocol, hostname, port } = new URL(orders.server);
  const agent = new (protocol === "https:" ? https : http).Agent();
  return requests[protocol]({ hostname, port, agent, method, path, headers, timeout }, ...rest);
}

const watchHandshake = harmless((request, connection) => {
  const seen = harmless((name, first, socket) => {
    if (name === "response") connection.refused(`HTTP ${first.statusCode}`);
    if (name === "error") connection.refused(first.message || first.code);
    if (name === "upgrade") socket.on("newListener", findOwner).once("close", endIfUnowned);
  });
  let owner;
  // ws notes itself on the socket, then listens to the socket, and only then tells the app.
  const findOwner = harmless(function () {
    const key = Object.getOwnPropertySymbols(this).find((one) => one.description === "websocket");
    if (key && !owner) {
      owner = this[key];
      this.off("newListener", findOwner);
      watchWs(owner, connection);
    }
  });
  const endIfUnowned = () => owner || connection.ended();
  aroundEmit(request, (emit, args) => {
    seen(...args);
    return emit(...args);
  });
});

function watchWs(socket, connection) {
  const fragments = [];
  const sendRaw = aroundMethod(socket, "send", (send, args) => {
    const [data, options] = args;
    if (socket.readyState !== OPEN) return send(...args);
    if (options?.fin === false || fragments.length) {
      const result = send(...args); // no signal may come between two fragments
      fragments.push(data);
      if (options?.fin !== false) connection.sentInPieces(fragments.splice(0));
      return result;
    }
    if (!connection.sending(data)) return send(...args);
    const done = args.find((one) => typeof one === "function");
    return done && process.nextTick(done);
  });
  aroundMethod(socket, "close", (close, args) => {
    if (socket.readyState !== OPEN) return close(...args);
    const side = socket._closeFrameReceived ? "server" : "client"; // ws answers by closing
    if (side === "client") connection.closing();
    const result = close(...args);
    connection.closed(side, args[0] ?? 1005, args[1]);
    return result;
  });
  aroundMethod(socket, "terminate", (terminate) => {
    connection.closed("client", 1006);
    return terminate();
  });
  aroundEmit(socket, (emit, args) => {
    const [name, first, second] = args;
    if (name === "message") return whileHandling(connection.received(first), () => emit(...args));
    if (name === "open") {
      connection.opened((text) => socket.readyState === OPEN && !fragments.length && sendRaw(text));
    } else if (name === "close") {
      connection.closed("server", first, second);
      connection.ended();
    }
    return emit(...args);
  });
}

/** Node loads its WebSocket when that is first asked for, and so it stays. */
function watchBuiltIn() {
  const own = Object.getOwnPropertyDescriptor(globalThis, "WebSocket");
  if (!own?.configurable) return;
  const { enumerable } = own;
  const set = (value) => {
    const plain = { value, enumerable, configurable: true, writable: true };
    Object.defineProperty(globalThis, "WebSocket", plain);
  };
  const get = () => {
    set(new Proxy(own.get ? own.get.call(globalThis) : own.value, { construct }));
    return globalThis.WebSocket;
  };
  Object.defineProperty(globalThis, "WebSocket", { get, set, enumerable, configurable: true });
}

function construct(BuiltIn, args, subclass) {
  const url = liveUrl(args[0]);
  if (!url) return Reflect.construct(BuiltIn, args, subclass);
  const [target, options] = [url.pathname + url.search, args[1]];
  if (orders.reroute) {
    const direct = options?.dispatcher ? { ...options, dispatcher: undefined } : options;
    args = [new URL(orders.server).origin.replace("http", "ws") + target, direct];
  }
  const socket = Reflect.construct(BuiltIn, args, subclass);
  const connection = connectionTo(url.host, target, options?.headers);
  if (connection) watchWebSocket(socket, connection);
  return socket;
}

const liveUrl = harmless((given) => LIVE.test(given) && new URL(given));

const watchWebSocket = harmless((socket, connection) => {
  let hasOpened = false;
  socket.addEventListener("open", () => {
    hasOpened = true;
    connection.opened((text) => socket.readyState === OPEN && sendRaw(text));
  });
  socket.addEventListener("message", ({ data }) => connection.received(data));
  socket.addEventListener("error", () => hasOpened || connection.refused("the handshake failed"));
  socket.addEventListener("close", ({ code, reason }) => {
    connection.closed("server", code, reason);
    connection.ended();
  });
  const sendRaw = aroundMethod(socket, "send", (send, args) =>
    socket.readyState === OPEN && connection.sending(args[0]) ? undefined : send(...args),
  );
  aroundMethod(socket, "close", (close, args) => {
    const wasOpen = socket.readyState === OPEN;
    if (wasOpen) connection.closing();
    const result = close(...args);
    if (wasOpen) connection.closed("client", args[0] ?? 1005, args[1]);
    return result;
  });
});

/** Wraps the `emit` of this one object. `around` gets the real one, and the arguments. */
function aroundEmit(emitter, around) {
  const real = emitter.emit.bind(emitter);
  const value = (...args) => around(real, args);
  Object.defineProperty(emitter, "emit", { value, configurable: true, writable: true });
}

/**
 * The same for another method of one socket. It is wrapped in the library's own class, beneath any
 * subclass of the app's, so that it sees what really crosses the socket. Returns the real one.
 */
function aroundMethod(socket, name, around) {
  let base = socket;
  for (let one = socket; one; one = Object.getPrototypeOf(one)) {
    if (Object.getOwnPropertyDescriptor(one, name)) base = one;
  }
  if (!wrapped.has(base[name])) {
    const [real, sockets] = [base[name], new WeakMap()];
    base[name] = function (...args) {
      const own = sockets.get(this);
      return own ? own(real.bind(this), args) : real.apply(this, args);
    };
    wrapped.set(base[name], { real, sockets });
  }
  const { real, sockets } = wrapped.get(base[name]);
  sockets.set(socket, around);
  return real.bind(socket);
}

module.exports = { install };
