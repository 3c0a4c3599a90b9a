// What is reported about one Live connection. No method throws.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const { Channel } = require("./channel.cjs");
const { here, placesOf } = require("./places.cjs");

const OPENING = 200; // bytes that tell what kind of frame it is
const MEDIA = /"realtime_?input"\s*:\s*\{\s*"(?:audio|video|media_?chunks)"/i;
const SIGNAL = /^\s*\{\s*"tracekit"\s*:/;

const connections = new Set();
// The calls of the message that began the work which is running. It slows promises, so it is on
// only while some call is open.
const working = new AsyncLocalStorage();

class Connection {
  /** With a `collector`, all is copied there. Otherwise the server is ours, and takes signals. */
  constructor(collector, target, headers) {
    this.calls = new Set(); // open ones, as { id, name, since }
    this.sendRaw = null;
    this.channel = collector && new Channel(collector);
    this.copy("H", { target, headers });
  }

  copy(letter, fields) {
    this.channel?.put(letter, Buffer.from(JSON.stringify(fields)));
  }

  signal(event, fields) {
    const frame = { tracekit: { event, ...fields } };
    if (this.channel) this.copy("C", frame);
    else this.sendRaw?.(JSON.stringify(frame));
  }

  opened(sendRaw) {
    this.sendRaw = sendRaw;
    if (!connections.size) listen("on");
    connections.add(this);
    this.copy("O", {});
    this.signal("sent_by", { framework: "node" });
  }

  /** Before a send. True if it is a signal of the app's, which the service must not get. */
  sending(data) {
    const bytes = bytesOf(data);
    const opening = Buffer.isBuffer(bytes) ? bytes.toString("latin1", 0, OPENING) : "";
    const isSignal = SIGNAL.test(opening);
    if (!isSignal && !MEDIA.test(opening)) this.signal("sent_by", { at: here() });
    this.channel?.put("C", bytes);
    if (this.calls.size && /tool_?response/i.test(opening)) this.answered(bytes);
    return isSignal && Boolean(this.channel);
  }

  sentInPieces(fragments) {
    this.channel?.put("C", bytesOf(fragments));
  }

  /** Returns the calls that the message holds, if any, for `whileHandling`. */
  received(data) {
    const bytes = bytesOf(data);
    this.channel?.put("S", bytes);
    if (bytes instanceof Promise) {
      bytes.then((read) => this.noteCalls(read)).catch(() => {});
      return undefined;
    }
    const calls = this.noteCalls(bytes);
    return calls?.length ? calls : undefined;
  }

  noteCalls(bytes) {
    if (!bytes.subarray(0, OPENING).includes('"toolCall')) return [];
    const { toolCall, toolCallCancellation } = JSON.parse(bytes);
    if (toolCallCancellation) this.forget((call) => toolCallCancellation.ids.includes(call.id));
    const since = Date.now();
    const calls = (toolCall?.functionCalls ?? []).map(({ id, name }) => ({ id, name, since }));
    for (const call of calls) this.calls.add(call);
    return calls;
  }

  answered(bytes) {
    const message = JSON.parse(bytes);
    const sent = message.toolResponse ?? message.tool_response;
    for (const { id, name } of [sent.functionResponses ?? sent.function_responses].flat()) {
      this.forget((call) => (call.id ? call.id === id : call.name === name));
    }
  }

  forget(isOver) {
    for (const call of this.calls) if (isOver(call)) this.calls.delete(call);
    if (![...connections].some(({ calls }) => calls.size)) working.disable();
  }

  closing() {
    this.signal("sent_by", { at: here() });
  }

  /** Only the first counts: the other end's close is its echo. */
  closed(side, code, reason, more) {
    this.copy("X", { side, code, reason: String(reason ?? ""), ...more });
    this.sendRaw = null;
  }

  ended() {
    this.channel?.put("", null);
    if (connections.delete(this) && !connections.size) listen("off");
    this.forget(() => true);
  }

  refused(reason) {
    this.closed("server", null, reason, { handshake_failed: true });
    this.ended();
  }

  /** The open call that threw: its message began that work, or its tool is in the stack. */
  culprit(at) {
    const begun = working.getStore()?.filter((call) => this.calls.has(call)) ?? [];
    const suspects = begun.length || connections.size > 1 ? begun : [...this.calls];
    const named = suspects.filter(({ name }) => at.some((place) => place.function === name));
    return [named, begun].find((calls) => calls.length === 1)?.[0];
  }
}

/** Runs the app's handler of a message, so that what it starts is known to be for these calls. */
function whileHandling(calls, handle) {
  return calls ? working.run(calls, handle) : handle();
}

function listen(how) {
  process[how]("uncaughtExceptionMonitor", uncaught);
  process[how]("exit", exiting);
}

// One signal for each connection: a process that is dying gets out only one write over TLS.
const uncaught = harmless((error) => {
  const at = placesOf(error);
  const fatal = !process.listenerCount("uncaughtException");
  const failure = { exception_type: error?.constructor?.name, text: error?.message, fatal, at };
  const culprits = [...connections].map((one) => [one, one.culprit(at)]);
  const isPlaced = culprits.some(([, call]) => call);
  for (const [connection, call] of culprits) {
    if (call) {
      const task = { call_id: call.id, tool_name: call.name, ran_ms: Date.now() - call.since };
      connection.signal("task_failed", { ...task, ...failure });
    } else if (!isPlaced) {
      // Its message may be about another caller.
      connection.signal("task_failed", connections.size > 1 ? { ...failure, text: null } : failure);
    } else if (fatal) {
      connection.signal("process_ended", { by: "crash", at });
    }
  }
});

const exiting = harmless(() => {
  for (const connection of connections) {
    connection.closed("client", null, "the process exited");
    connection.channel?.giveUpWaiting();
  }
});

/** Anything that a socket sends or gives, as a Buffer. A Blob's comes later. */
function bytesOf(data) {
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  if (Array.isArray(data)) return Buffer.concat(data.map(bytesOf));
  if (typeof data?.arrayBuffer === "function") return data.arrayBuffer().then(Buffer.from);
  return Buffer.from(data instanceof ArrayBuffer ? data : String(data));
}

/** Whatever goes wrong in `work`, the call goes on. */
function harmless(work) {
  return function (...args) {
    try {
      return work.apply(this, args);
    } catch {
      return undefined;
    }
  };
}

for (const name of Object.getOwnPropertyNames(Connection.prototype)) {
  if (name !== "constructor") Connection.prototype[name] = harmless(Connection.prototype[name]);
}

module.exports = { Connection, harmless, whileHandling };
