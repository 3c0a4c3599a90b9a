// `node --import ./offline.js AGENT` runs an agent that can reach this machine and nothing else.
import { Socket } from "node:net";

const connect = Socket.prototype.connect;

Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === "object" ? first.host : second;
  if (typeof host === "string" && !["localhost", "127.0.0.1", "::1"].includes(host)) {
    console.error(`offline.js: the agent tried to reach ${host}`);
    process.exit(99);
  }
  return connect.apply(this, args);
};
